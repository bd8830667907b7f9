// node build.js OUT: the runtime in OUT/poseclock, and the app around it. `poseclock package` adds the models.

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { build } from "esbuild";
import ts from "typescript";

const out = process.argv[2];
const runtime = join(out, "poseclock");
const libraries = new Set();

async function bundle(entry, outfile, options = {}) {
  const common = { bundle: true, minify: true, metafile: true, legalComments: "none", target: "es2022" };
  const { metafile } = await build({ entryPoints: [entry], outfile, ...common, ...options });
  for (const input of Object.keys(metafile.inputs)) {
    const name = /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(input)?.[1];
    if (name) libraries.add(name);
  }
}

await bundle("runtime/index.ts", join(runtime, "index.js"), { format: "esm" });
// Not modules, since LiteRT.js loads its entry script with importScripts.
await bundle("runtime/worker/main.ts", join(runtime, "worker.js"));
await bundle("runtime/worker/sources/demuxer.ts", join(runtime, "demuxer.js"), { globalName: "demuxer" });
for (const name of ["litert_wasm_compat_internal.js", "litert_wasm_compat_internal.wasm"]) {
  cpSync(join("node_modules/@litertjs/core/wasm", name), join(runtime, name));
}
const types = { declaration: true, emitDeclarationOnly: true, noCheck: true, rootDir: "runtime", outDir: runtime };
ts.createProgram(["runtime/index.ts"], types).emit();
for (const name of ["protocol.d.ts", "watch.d.ts"]) rmSync(join(runtime, name));

await bundle("app/main.ts", join(out, "app.js"), { format: "esm" });
await bundle("app/style.css", join(out, "style.css"));
await bundle("app/service-worker.ts", join(out, "service-worker.js"));

const licences = [...libraries].sort().map((name) => {
  const directory = join("node_modules", name);
  const { version, license } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
  const file = readdirSync(directory).find((entry) => /^licen[sc]e/i.test(entry));
  return { name, version, license, text: file ? readFileSync(join(directory, file), "utf8") : null };
});
writeFileSync(join(out, "libraries.json"), JSON.stringify(licences));
