// The sidecar's process, and the lines on its pipes.

import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import { SidecarError } from "./errors.js";

const STDERR_CHARACTERS = 4096;
/** How long the pipes are read after the exit. A process that it started may still have them. */
const PIPE_GRACE_MS = 1000;

export function findProgram(): string {
  const chosen = process.env["COLOSSUS_BIN"];
  if (chosen) return chosen;
  const name = `colossus-runtime-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "colossus.exe" : "colossus";
  try {
    return createRequire(import.meta.url).resolve(`${name}/bin/${file}`);
  } catch (cause) {
    const message = `the package ${name}, which has the \`colossus\` program, is not installed`;
    const remedy = "install with optional dependencies, or set COLOSSUS_BIN";
    throw new SidecarError("config", message, remedy, { cause });
  }
}

/** A running `colossus worker --stdio`. It ends when its stdin closes, as that does if we die. */
export class Process {
  /** Gives, once it has ended, a function that makes the error which says so. */
  readonly ended: Promise<() => SidecarError>;
  readonly #child: ChildProcessWithoutNullStreams;
  #stderr = "";

  constructor(args: string[], onLine: (line: string) => void) {
    const program = findProgram();
    const child = spawn(program, ["worker", "--stdio", ...args], {
      // In a group of its own, it does not get the Ctrl-C that is meant for the app.
      detached: true,
      windowsHide: true,
    });
    this.#child = child;
    // If the pipe breaks, the exit is reported.
    child.stdin.on("error", () => {});
    child.stderr.setEncoding("utf8").on("data", (piece: string) => {
      this.#stderr = (this.#stderr + piece).slice(-STDERR_CHARACTERS);
    });
    // `readline` would also split at U+2028, which JSON can hold.
    let unfinished = "";
    child.stdout.setEncoding("utf8").on("data", (piece: string) => {
      const lines = piece.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      lines.forEach(onLine);
    });

    this.ended = new Promise((resolve) => {
      child.on("error", (cause) => {
        const message = `${program} cannot be started: ${cause.message}`;
        const remedy = "check COLOSSUS_BIN, or install colossus-runtime again";
        resolve(() => new SidecarError("config", message, remedy, { cause }));
      });
      const report = (): void => resolve(() => this.#endError());
      child.on("close", report);
      child.on("exit", () => setTimeout(report, PIPE_GRACE_MS).unref());
    });
  }

  send(line: string): void {
    if (this.#child.stdin.writable) this.#child.stdin.write(line);
  }

  closeInput(): void {
    this.#child.stdin.end();
  }

  kill(): void {
    this.#child.kill("SIGKILL");
  }

  /** Says whether it keeps Node.js running. An idle one must not, even if nobody closes it. */
  setBusy(isBusy: boolean): void {
    const { stdin, stdout, stderr } = this.#child;
    for (const handle of [this.#child, ...([stdin, stdout, stderr] as Socket[])]) {
      if (isBusy) handle.ref();
      else handle.unref();
    }
  }

  #endError(): SidecarError {
    const stderr = this.#stderr.trim();
    const how = this.#child.signalCode ?? `exit code ${this.#child.exitCode}`;
    const message = `the sidecar has ended (${how})${stderr && `, after it wrote:\n${stderr}\n`}`;
    const remedy = "open the workspace again, and resume any run that was under way";
    return Object.assign(new SidecarError("interrupted", message, remedy), { stderr });
  }
}
