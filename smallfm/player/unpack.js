/** The decoded frame bundles of one view, by slider value. `packing.py` defines the format. */
export class BundleStore {
  /** @param {Record<string, string>} preloadedBlobs */
  constructor(preloadedBlobs) {
    this.blobs = new Map(Object.entries(preloadedBlobs));
    /** @type {Map<string, FrameBundle>} */
    this.bundles = new Map();
    /** Decoded arrays by blob name, which bundles share. @type {Map<string, Promise<Float32Array>>} */
    this.arrays = new Map();
  }

  /** @param {string} sliderValue @param {string} rootName the name of the bundle's JSON blob */
  async unpackBundle(sliderValue, rootName) {
    /** @type {Promise<unknown>[]} */
    const pending = [];
    const bundle = JSON.parse(new TextDecoder().decode(await this.inflateBlob(rootName)), (_, value) => {
      if (value?.blob) pending.push(this.decodeArray(value).then((data) => (value.data = data)));
      return value;
    });
    await Promise.all(pending);
    this.bundles.set(sliderValue, bundle);
  }

  /** @param {{blob: string, levels: number, stride: number, order: number}} encoding */
  decodeArray({ blob, levels, stride, order }) {
    const array = this.arrays.get(blob) ?? this.inflateBlob(blob).then((bytes) => {
      const values = new Float32Array(bytes.length / 2);
      for (let i = 0; i < values.length; i++) {
        const zigzag = bytes[i] | (bytes[values.length + i] << 8);
        values[i] = (zigzag >> 1) ^ -(zigzag & 1);
      }
      for (let start = order * stride; start > 0; start -= stride) {
        for (let i = start; i < values.length; i++) values[i] += values[i - stride];
      }
      return values.map((quantized) => quantized / levels);
    });
    this.arrays.set(blob, array);
    return array;
  }

  /** @param {string} name */
  async inflateBlob(name) {
    const text = atob(this.blobs.get(name) ?? "");
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
  }
}
