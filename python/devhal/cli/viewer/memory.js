// One device's recording, and its state at any moment. Moment k is the state after k events.

const GRAIN = 512;
const charge = (bytes) => Math.ceil(bytes / GRAIN) * GRAIN;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** The first index in [0, count) for which `isAfter` holds, or `count`. */
function search(count, isAfter) {
  let low = 0;
  while (low < count) {
    const middle = (low + count) >>> 1;
    if (isAfter(middle)) count = middle;
    else low = middle + 1;
  }
  return low;
}

async function unpack({ data, layout }) {
  const text = atob(data);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const types = { u: BigUint64Array, f: Float64Array, i: Int32Array };
  const columns = {};
  let at = 0;
  for (const [name, kind, length] of layout) {
    columns[name] = new types[kind](buffer, at, length);
    at += columns[name].byteLength;
  }
  return columns;
}

class Memory {
  constructor(device, columns, { sites, pools }) {
    Object.assign(this, device, columns, { sites, pools });
    this.last = this.times.length - 2;
    this.#accumulate();
    this.#measureRanges();
    this.scratch = new Int32Array(this.blockBytes.length);
  }

  /** The live bytes at each moment, without the blocks that are marked in `leftOut`. */
  liveWithout(leftOut) {
    const { blockBytes, blockBorn, blockDied, last } = this;
    const live = new Float64Array(last + 2);
    for (let block = 0; block < blockBytes.length; ++block) {
      if (leftOut[block]) continue;
      const bytes = charge(blockBytes[block]);
      live[blockBorn[block]] += bytes;
      live[blockDied[block]] -= bytes;
    }
    for (let moment = 1; moment <= last; ++moment) live[moment] += live[moment - 1];
    return live;
  }

  #accumulate() {
    const { edgeOffset } = this;
    const live = (this.live = this.liveWithout(new Uint8Array(this.blockBytes.length)));
    const reserved = (this.reserved = new Float64Array(this.last + 2));
    this.mappingMoment.forEach((moment, i) => {
      const bytes = edgeOffset[this.mappingLast[i]] - edgeOffset[this.mappingFirst[i]];
      reserved[moment] += this.mappingSign[i] * bytes;
    });
    this.highest = 0; // The peak's moment, unless that was dropped.
    for (let moment = 1; moment <= this.last; ++moment) {
      reserved[moment] += reserved[moment - 1];
      if (live[moment] > live[this.highest]) this.highest = moment;
    }
  }

  /** A range whose pages come and go keeps the most room that it ever needs, so the map holds still. */
  #measureRanges() {
    const paged = new Uint8Array(this.bases.length);
    for (const edge of this.mappingFirst) {
      if (this.edgeOffset[edge] !== 0) paged[this.edgeRange[edge]] = 1;
    }
    this.room = new Float64Array(this.bases.length);
    this.edgeRange.forEach((range, edge) => (this.room[range] = paged[range] * this.edgeOffset[edge]));
  }

  /** Whether most events fall in a few instants, as when the host runs ahead of its streams. */
  comesInBursts() {
    const { times, last } = this;
    const slices = new Int32Array(101);
    const scale = 100 / Math.max(1, times[last + 1] - times[0]);
    for (let moment = 1; moment <= last; ++moment) ++slices[Math.floor((times[moment] - times[0]) * scale)];
    return last > 100 && slices.sort().slice(-15).reduce((sum, count) => sum + count) > 0.8 * last;
  }

  /** The live blocks, by address. The next call overwrites them. */
  blocksAt(moment) {
    const { blockBorn, blockDied, scratch } = this;
    let count = 0;
    for (let block = 0; block < blockBorn.length; ++block) {
      if (blockBorn[block] <= moment && moment < blockDied[block]) scratch[count++] = block;
    }
    return scratch.subarray(0, count);
  }

  /** The reserved stretches, by address. */
  segmentsAt(moment) {
    const { mappingMoment, mappingFirst, mappingLast, mappingSign, edgeOffset } = this;
    const steps = new Int32Array(edgeOffset.length);
    for (let i = 0; i < mappingMoment.length && mappingMoment[i] <= moment; ++i) {
      steps[mappingFirst[i]] += mappingSign[i];
      steps[mappingLast[i]] -= mappingSign[i];
    }
    const segments = [];
    for (let edge = 0, depth = 0, begin = 0; edge < steps.length; ++edge) {
      const before = depth;
      depth += steps[edge];
      if (before <= 0 && depth > 0) begin = edgeOffset[edge];
      if (before > 0 && depth <= 0) {
        segments.push({ range: this.edgeRange[edge], begin, end: edgeOffset[edge] });
      }
    }
    return segments;
  }

  /** A time as text. In a file with no clock, times count events. */
  when(time) {
    return this.timed ? formatTime(time) : `event ${formatCount(time)}`;
  }

  address(range, offset) {
    return `0x${(this.bases[range] + BigInt(Math.floor(offset / GRAIN) * GRAIN)).toString(16)}`;
  }
}
