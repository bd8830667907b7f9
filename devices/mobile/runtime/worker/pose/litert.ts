/** Running a TFLite model on LiteRT.js, whose tensors must each be freed explicitly. */

import { type CompiledModel, getWebGpuDevice, loadAndCompile, loadLiteRt, Tensor } from "@litertjs/core";

export type Outputs = (shape: readonly number[]) => Float32Array;

/** This build runs in Safari too, and was no slower than the one for relaxed SIMD. */
export async function startLiteRt(directory: URL): Promise<void> {
  const ignoreOutput = () => undefined;
  const locateFile = (name: string) => new URL(name, directory).href;
  Object.assign(globalThis, { Module: { print: ignoreOutput, printErr: ignoreOutput, locateFile } });
  await loadLiteRt(locateFile("litert_wasm_compat_internal.js"));
}

/** Inputs are found by their lengths and outputs by their shapes, since conversion changes their names. */
export class Model {
  private gpu?: CompiledModel;

  static async load(content: Uint8Array): Promise<Model> {
    return new Model(await loadAndCompile(content, { accelerator: "wasm" }));
  }

  private constructor(private readonly cpu: CompiledModel) {}

  get accelerator(): "webgpu" | "wasm" {
    return this.gpu ? "webgpu" : "wasm";
  }

  /** Move to the GPU, if that runs the whole graph and its output for `probe` is close to the CPU's. */
  async tryGpu(
    content: Uint8Array,
    probe: Float32Array<ArrayBuffer>,
    areClose: (cpu: Outputs, gpu: Outputs) => boolean,
  ): Promise<void> {
    let gpu: CompiledModel | undefined;
    try {
      gpu = await loadAndCompile(content, { accelerator: "webgpu" });
      const isAccelerated = gpu.isFullyAccelerated && gpu.options.accelerator === "webgpu";
      if (isAccelerated && areClose(await runModel(this.cpu, [probe]), await runModel(gpu, [probe]))) this.gpu = gpu;
    } catch (error) {
      console.warn("poseclock: the GPU cannot run the landmark model", error);
    }
    if (!this.gpu) gpu?.delete();
    void getWebGpuDevice()?.lost.then(() => (this.gpu = undefined));
  }

  toCpu(): Model {
    return new Model(this.cpu);
  }

  /** The GPU can be lost at any time, and the model then runs on the CPU. */
  async run(...arrays: Float32Array<ArrayBuffer>[]): Promise<Outputs> {
    try {
      if (this.gpu) return await runModel(this.gpu, arrays);
    } catch (error) {
      console.warn("poseclock: the GPU has failed", error);
      this.gpu = undefined;
    }
    return runModel(this.cpu, arrays);
  }
}

/** `needsHardware` excludes a software adapter, which is far slower than WebAssembly. */
export async function hasGpu(needsHardware: boolean): Promise<boolean> {
  // LiteRT's GPU backend reads `GPUDevice.adapterInfo`, which the first browsers with WebGPU lack.
  if (!(getWebGpuDevice() as { adapterInfo?: unknown } | null)?.adapterInfo) return false;
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  return adapter !== null && !(needsHardware && isFallbackAdapter(adapter));
}

/** Chrome has `info` from version 127, and its `isFallbackAdapter` from 136. Before that the flag is on the adapter. */
function isFallbackAdapter(adapter: { info?: { isFallbackAdapter?: boolean }; isFallbackAdapter?: boolean }): boolean {
  return adapter.info?.isFallbackAdapter ?? adapter.isFallbackAdapter ?? false;
}

async function runModel(model: CompiledModel, arrays: Float32Array<ArrayBuffer>[]): Promise<Outputs> {
  const tensors: Tensor[] = [];
  try {
    for (const { shape } of model.getInputDetails()) {
      const length = shape.reduce((product, side) => product * side);
      const array = arrays.find((candidate) => candidate.length === length);
      if (!array) throw new Error(`the model takes an input of shape ${shape.join("x")}`);
      tensors.push(new Tensor(array, shape));
    }
    const outputs = await model.run([...tensors]);
    tensors.push(...outputs);
    const byShape = new Map<string, Float32Array>();
    for (const [index, { shape }] of model.getOutputDetails().entries()) {
      byShape.set(shape.join(), (await outputs[index].data()) as Float32Array);
    }
    return (shape) => {
      const output = byShape.get(shape.join());
      if (!output) throw new Error(`the model has no output of shape ${shape.join("x")}`);
      return output;
    };
  } finally {
    for (const tensor of tensors) tensor.delete();
  }
}
