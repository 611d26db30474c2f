// A device's blocks by call site or by pool, less the hidden ones. A group is one site or one pool.

const COLOURED_GROUPS = 8;
const KINDS = {
  site: { column: "blockSite", names: "sites", format: formatSite, noun: "call site", title: "Call sites", heading: "Allocated by" },
  pool: { column: "blockPool", names: "pools", format: formatPool, noun: "pool", title: "Pools", heading: "Name" },
};

class Grouping {
  static BY_OWN_KIND = 1;
  static BY_OTHER_KIND = 2;

  /** `by` is a key of KINDS, and `hidden` has a set of groups under each such key. */
  constructor(memory, by, hidden) {
    const { column, names } = KINDS[by];
    Object.assign(this, { memory, by, names: memory[names], groupOf: memory[column], hidden: hidden[by] });
    this.#markHidden(hidden);
    this.#tallyPeak();
    this.#chooseColours();
    this.#orderLayers();
    this.#accumulate();
  }

  /** `blockHidden` tells what hides each block, and `hiding` what hides any: 0 if nothing does. */
  #markHidden(hidden) {
    const blockHidden = (this.blockHidden = new Uint8Array(this.groupOf.length));
    this.hiding = 0;
    for (const [kind, { column, names }] of Object.entries(KINDS)) {
      if (hidden[kind].size === 0) continue;
      const flags = new Uint8Array(this.memory[names].length);
      for (const group of hidden[kind]) flags[group] = kind === this.by ? Grouping.BY_OWN_KIND : Grouping.BY_OTHER_KIND;
      this.memory[column].forEach((group, block) => (this.hiding |= blockHidden[block] |= flags[group]));
    }
  }

  /** What each group holds of some blocks. A hidden group keeps its figures, for its row of the table. */
  tally(live, leftOut = Grouping.BY_OTHER_KIND) {
    const { groupOf, blockHidden, memory: { blockBytes } } = this;
    const [bytes, blocks] = [new Float64Array(this.names.length), new Float64Array(this.names.length)];
    for (let i = 0; i < live.length; ++i) {
      if (blockHidden[live[i]] & leftOut) continue;
      bytes[groupOf[live[i]]] += charge(blockBytes[live[i]]);
      ++blocks[groupOf[live[i]]];
    }
    return { bytes, blocks };
  }

  /** The file tells only the sites of a peak that was dropped. For pools, the highest kept moment stands in. */
  #tallyPeak() {
    const { memory } = this;
    const fromFile = this.by === "site" && !(this.hiding & Grouping.BY_OTHER_KIND);
    const live = fromFile ? [] : memory.blocksAt(memory.peak.moment < 0 ? memory.highest : memory.peak.moment);
    this.peak = this.tally(live);
    this.knowsPeak = fromFile || memory.peak.moment >= 0;
    if (fromFile) {
      memory.peakSite.forEach((site, i) => {
        this.peak.bytes[site] = memory.peakBytes[i];
        this.peak.blocks[site] = memory.peakBlocks[i];
      });
    }
    this.atPeak = this.by === "site" ? memory.peakSite : largestFirst(this.tally(live, 0).bytes);
  }

  /**
   * Those that hold most at the peak, and then those that allocate most. The rest share one. A group
   * with nothing shown lends its colour to the next in rank, so that the others keep theirs.
   */
  #chooseColours() {
    const { groupOf, blockHidden, names, memory: { blockBytes } } = this;
    const [allocated, hasShown] = [new Float64Array(names.length), new Uint8Array(names.length)];
    for (let block = 0; block < groupOf.length; ++block) {
      allocated[groupOf[block]] += blockBytes[block];
      if (!blockHidden[block]) hasShown[groupOf[block]] = 1;
    }
    const ranked = [...new Set([...this.atPeak, ...largestFirst(allocated)])]
      .filter((group) => this.by === "pool" || names[group]);
    const isShown = (group) => hasShown[group] || (this.peak.blocks[group] > 0 && !this.hidden.has(group));
    const next = ranked.slice(COLOURED_GROUPS).filter(isShown);
    this.colourOf = new Uint8Array(names.length).fill(COLOURED_GROUPS);
    ranked.slice(0, COLOURED_GROUPS).forEach((group, colour) => {
      const owner = isShown(group) ? group : next.shift();
      if (owner !== undefined) this.colourOf[owner] = colour;
    });
  }

  /** The colours from the top of the chart down. What lives longest lies lowest, and so stays flat. */
  #orderLayers() {
    const { groupOf, blockHidden, colourOf, memory: { blockBorn, blockDied } } = this;
    const [lives, blocks] = [new Float64Array(COLOURED_GROUPS + 1), new Float64Array(COLOURED_GROUPS + 1)];
    for (let block = 0; block < groupOf.length; ++block) {
      if (blockHidden[block]) continue;
      lives[colourOf[groupOf[block]]] += blockDied[block] - blockBorn[block];
      ++blocks[colourOf[groupOf[block]]];
    }
    lives[COLOURED_GROUPS] = 0; // The rest go on top.
    this.layers = [...blocks.keys()]
      .filter((colour) => blocks[colour] > 0)
      .sort((a, b) => lives[a] / blocks[a] - lives[b] / blocks[b]);
  }

  /** `shown` is the live bytes that are not hidden, at each moment. */
  #accumulate() {
    const { groupOf, blockHidden, colourOf, memory: { blockBytes, blockBorn, blockDied, live, last } } = this;
    const eventColour = (this.eventColour = new Uint8Array(last + 2));
    this.startByColour = new Float64Array(COLOURED_GROUPS + 1);
    for (let block = 0; block < groupOf.length; ++block) {
      if (blockHidden[block]) continue;
      const colour = colourOf[groupOf[block]];
      eventColour[blockBorn[block]] = eventColour[blockDied[block]] = colour;
      if (blockBorn[block] === 0) this.startByColour[colour] += charge(blockBytes[block]);
    }
    this.shown = this.hiding ? this.memory.liveWithout(blockHidden) : live;
  }
}

/** The groups that have any bytes. */
function largestFirst(bytes) {
  return [...bytes.keys()].filter((group) => bytes[group] > 0).sort((a, b) => bytes[b] - bytes[a]);
}
