#!/usr/bin/env node
// The `colossus` command that comes with this package.

import { spawn } from "node:child_process";
import { findProgram } from "./process.js";

const child = spawn(findProgram(), process.argv.slice(2), { stdio: "inherit" });
// The terminal sends Ctrl-C to the program too, and the program decides what it means.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => child.kill());
child.on("exit", (code) => process.exit(code ?? 1));
