// The address map at one moment. The ranges that hold memory lie end to end, wrapped into rows.

class AddressMap {
  static ROWS = 11;
  static GUTTER = 108;

  constructor(state, changed) {
    this.state = state;
    this.canvas = byId("map");
    this.zoom = new Zoom(GRAIN * AddressMap.ROWS);
    this.keys = {
      ArrowLeft: () => this.#choose(this.#index(-1)),
      ArrowRight: () => this.#choose(this.#index(1)),
      ArrowUp: () => this.#choose(Math.min(this.#index(-1), this.#indexRowsAway(-1))),
      ArrowDown: () => this.#choose(Math.max(this.#index(1), this.#indexRowsAway(1))),
      Home: () => this.#choose(0),
      End: () => this.#choose(Infinity),
      Escape: () => (this.chosen = -1),
    };
    addControls(this, this.canvas, byId("map-zoom"), changed);
    this.canvas.onpointerdown = (event) => {
      this.chosen = this.#blockUnder(event);
      changed();
    };
    this.canvas.onpointermove = (event) => this.#describe(this.#blockUnder(event));
    this.canvas.onpointerleave = () => this.#describe(-1);
  }

  reset() {
    this.zoom.reset();
    this.chosen = -1;
    this.starts = new Float64Array(this.state.memory.bases.length);
  }

  /** Takes the blocks of a new moment. */
  update(blocks) {
    const { memory, moment } = this.state;
    this.blocks = blocks;
    this.segments = memory.segmentsAt(moment);
    this.ranges = [];
    let end = 0;
    for (const segment of this.segments) {
      if (this.ranges.at(-1) !== segment.range) {
        this.ranges.push(segment.range);
        this.starts[segment.range] = end;
      }
      end = this.starts[segment.range] + Math.max(segment.end, memory.room[segment.range]);
    }
    this.end = end;
    const row = Math.max(GRAIN, end / AddressMap.ROWS);
    const unit = Math.max(GRAIN, 2 ** Math.floor(Math.log2(row) - 3)); // Rows begin at round addresses.
    this.zoom.fit(0, Math.ceil(row / unit) * unit * AddressMap.ROWS);
    if (!(memory.blockBorn[this.chosen] <= moment && moment < memory.blockDied[this.chosen])) this.chosen = -1;
  }

  centre() {
    return this.chosen < 0 ? this.zoom.from + this.zoom.span / 2 : this.#start(this.chosen);
  }

  placeOf(event) {
    const { ROWS, GUTTER } = AddressMap;
    const row = clamp(Math.floor((event.offsetY / this.canvas.clientHeight) * ROWS), 0, ROWS - 1);
    const pixel = row * this.width + clamp(event.offsetX - GUTTER, 0, this.width);
    return this.zoom.from + pixel / this.scale;
  }

  #start(block) {
    const { blockRange, blockOffset } = this.state.memory;
    return this.starts[blockRange[block]] + blockOffset[block];
  }

  /** The index of the last live block that starts at or before a place, or -1. */
  #indexAt(place) {
    return search(this.blocks.length, (i) => this.#start(this.blocks[i]) > place) - 1;
  }

  #index(offset) {
    return this.chosen < 0 ? 0 : this.blocks.indexOf(this.chosen) + offset;
  }

  #indexRowsAway(rows) {
    return this.chosen < 0 ? 0 : this.#indexAt(this.centre() + (rows * this.zoom.span) / AddressMap.ROWS);
  }

  #choose(index) {
    if (this.blocks.length === 0) return;
    this.chosen = this.blocks[clamp(index, 0, this.blocks.length - 1)];
    this.zoom.reveal(this.centre());
  }

  #blockUnder(event) {
    const place = this.placeOf(event);
    const block = this.blocks[this.#indexAt(place)];
    if (block === undefined || event.offsetX < AddressMap.GUTTER) return -1;
    const length = Math.max(charge(this.state.memory.blockBytes[block]), 2 / this.scale);
    return place < this.#start(block) + length ? block : -1;
  }

  #describe(hovered) {
    const { memory, grouping } = this.state;
    const block = hovered < 0 ? this.chosen : hovered;
    let text = `${plural(this.blocks.length, "live block")}`;
    text += memory.placed ? ` in ${plural(this.segments.length, "segment")}. ` : ", end to end, oldest first. ";
    text += "Point at a block, or choose one with the arrow keys.";
    if (block >= 0) {
      const [born, died] = [memory.blockBorn[block], memory.blockDied[block]];
      const site = (column) => formatSite(memory.sites[column[block]]);
      const address = memory.address(memory.blockRange[block], memory.blockOffset[block]);
      text = `${formatBytes(memory.blockBytes[block])}${memory.placed ? ` at ${address}` : ""}, from ${site(memory.blockSite)}`;
      if (memory.blockPool[block] > 0) text += `, in pool ${formatPool(memory.pools[memory.blockPool[block]])}`;
      text += grouping.blockHidden[block] ? " (hidden)\n" : "\n";
      text += born === 0 ? "Live at the start" : `Allocated at ${memory.when(memory.times[born])}`;
      text += died > memory.last
        ? "; still live at the end"
        : `; freed at ${memory.when(memory.times[died])} by ${site(memory.blockFreedBy)}`;
    }
    if (byId("block").textContent !== text) byId("block").textContent = text;
  }

  draw() {
    const { ROWS, GUTTER } = AddressMap;
    const { placed } = this.state.memory;
    const surface = prepare(this.canvas);
    const { context, colour } = surface;
    const width = (this.width = Math.max(1, surface.width - GUTTER - 1));
    const pitch = surface.height / ROWS;
    this.scale = (ROWS * width) / this.zoom.span;
    context.translate(GUTTER, 0);

    const pixel = (place) => Math.round(clamp((place - this.zoom.from) * this.scale, 0, ROWS * width));
    /** Calls `paint(x, y, width, height)` for each row's piece of a stretch of pixels. */
    const pieces = (first, last, paint) => {
      for (let row = Math.floor(first / width); row * width < last && row < ROWS; ++row) {
        const x = Math.max(0, first - row * width);
        paint(x, row * pitch + 2, Math.min(width, last - row * width) - x, pitch - 4);
      }
    };
    const fill = (...box) => context.fillRect(...box);

    context.strokeStyle = colour("rule");
    context.lineWidth = 1;
    pieces(0, ROWS * width, (x, y, w, h) => context.strokeRect(x + 0.5, y + 0.5, w - 1, h - 1));
    context.fillStyle = colour("idle");
    for (const { range, begin, end } of this.segments) {
      const [first, last] = [pixel(this.starts[range] + begin), pixel(this.starts[range] + end)];
      if (last > first) pieces(first, last, fill);
    }
    this.#drawBlocks(surface, pixel, pieces);
    context.fillStyle = colour("text");
    let marked = -Infinity;
    for (const range of placed ? this.ranges.slice(1) : []) {
      const at = pixel(this.starts[range]);
      if (at === 0 || at - marked < 8) continue;
      pieces(at, at + 1, (x, y, w, h) => fill(x, y - 2, w, h + 4));
      marked = at;
    }
    if (this.chosen >= 0) {
      const start = this.#start(this.chosen);
      const last = pixel(start + charge(this.state.memory.blockBytes[this.chosen]));
      context.strokeStyle = colour("text");
      context.lineWidth = 2;
      if (last > 0 || start >= this.zoom.from) {
        pieces(pixel(start), Math.max(last, pixel(start) + 1), (...box) => context.strokeRect(...box));
      }
    }
    if (placed) this.#drawAddresses(surface, pitch);
    this.#describe(-1);
  }

  /** Of the blocks that fall into one pixel it paints the first, or one of the chosen group's. Hidden ones lie below. */
  #drawBlocks({ context, colour, groupColours }, pixel, pieces) {
    const { memory: { blockBytes }, grouping: { groupOf, colourOf, blockHidden, hiding }, chosenGroup } = this.state;
    const { from, span } = this.zoom;
    const labelColour = colour("on-group");
    const [firstIndex, lastIndex] = [Math.max(0, this.#indexAt(from)), this.#indexAt(from + span)];
    /** With a pattern it paints the hidden blocks, and with none the others. */
    const paint = (wanted, pattern) => {
      for (let i = firstIndex, painted = 0; i <= lastIndex; ++i) {
        const block = this.blocks[i];
        if ((wanted >= 0 && groupOf[block] !== wanted) || !blockHidden[block] !== !pattern) continue;
        const start = this.#start(block);
        const end = start + charge(blockBytes[block]);
        const first = pixel(start);
        const last = Math.max(pixel(end), first + 1);
        if (last <= painted || end <= from) continue;
        painted = last;
        let label = last - first > 50 && !pattern ? formatBytes(blockBytes[block], 1) : "";
        pieces(first, last - first > 3 ? last - 1 : last, (x, y, w, h) => {
          context.fillStyle = pattern ?? groupColours[colourOf[groupOf[block]]];
          context.fillRect(x, y, w, h);
          if (label === "" || context.measureText(label).width + 8 > w) return;
          context.fillStyle = labelColour;
          context.fillText(label, x + 4, y + h / 2 + 1);
          label = "";
        });
      }
    };
    context.textAlign = "left";
    for (const wanted of new Set([-1, chosenGroup])) {
      context.globalAlpha = wanted === chosenGroup ? 1 : 0.2;
      if (hiding) paint(wanted, hatching(context, colour(`group-${COLOURED_GROUPS}`)));
      paint(wanted, null);
    }
  }

  #drawAddresses({ context, colour }, pitch) {
    context.fillStyle = colour("quiet");
    context.font = "11px ui-monospace, monospace";
    context.textAlign = "right";
    for (let row = 0; row < AddressMap.ROWS; ++row) {
      const place = this.zoom.from + (row * this.zoom.span) / AddressMap.ROWS;
      if (place >= this.end) break;
      const range = this.ranges[search(this.ranges.length, (i) => this.starts[this.ranges[i]] > place) - 1];
      const address = this.state.memory.address(range, place - this.starts[range]);
      context.fillText(address, -8, (row + 0.5) * pitch, AddressMap.GUTTER - 8);
    }
  }
}
