export type * from "../../colossus-sdk/typescript/src/generated/types.js";
