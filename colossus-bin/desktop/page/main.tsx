import { render } from "preact";
import { App } from "./app.js";
import { followUpdates } from "./host.js";

render(<App />, document.body);
void followUpdates();
