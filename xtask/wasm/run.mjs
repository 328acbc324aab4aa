// Runs the `main` of a module that has no system under it. Its one import shows a panic's message.

import { readFileSync } from "node:fs";

const say = (start, length) => console.log(Buffer.from(exports.memory.buffer, start, length).toString());
const { instance: { exports } } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { host: { say } });
process.exitCode = exports.main(0, 0);
