// The page's tables, as `report/packing.py` packed them.

const ARRAYS = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

async function unpackColumn({ type, least, data }) {
  const stream = new Blob([bytesOf(data)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = ARRAYS[type].BYTES_PER_ELEMENT;
  const count = planes.length / size;
  const bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < size; plane++) {
    for (let row = 0; row < count; row++) bytes[row * size + plane] = planes[plane * count + row];
  }
  const stored = new ARRAYS[type](bytes.buffer);
  if (type.startsWith("float")) return stored;
  const values = new Int32Array(stored); // one type keeps the loops over them fast
  if (least) for (let row = 0; row < count; row++) values[row] += least;
  return values;
}

async function unpack(table) {
  const columns = await Promise.all(Object.values(table).map(unpackColumn));
  const unpacked = Object.fromEntries(Object.keys(table).map((name, at) => [name, columns[at]]));
  if (unpacked.shapeLength) {
    let end = 0;
    unpacked.shapeEnd = unpacked.shapeLength.map((length) => {
      end += length;
      return end;
    });
  }
  return { ...unpacked, length: columns[0].length };
}

async function unpackIn(owner, names) {
  await Promise.all(
    names.map(async (name) => Object.assign(owner, { [name]: await unpack(owner[name]) })),
  );
}

export const data = JSON.parse(document.getElementById("data").textContent);

await Promise.all([
  unpackIn(data, ["images", "objects"]),
  ...data.models.map((model) => unpackIn(model, ["detections", "otherClass", "shared", "issues"])),
]);

// A detection's outcome is a place in `data.kinds`, or one of these two.
export const TRUE = data.kinds.length;
export const IGNORED = TRUE + 1;
export const LOCALISATION = data.kinds.indexOf("localisation");
export const [WRONG_CLASS, BADLY_PLACED, LOW_SCORE, NOT_SEEN] = data.reasons.keys();
