// Live and reserved bytes over time, with the cursor that chooses a moment.

class Chart {
  static MARGIN = { left: 70, right: 10, top: 18, bottom: 22 };

  constructor(state, changed) {
    this.state = state;
    this.canvas = byId("chart");
    this.zoom = new Zoom(4);
    this.byTime = true;
    const step = (direction) => (event) => this.#step(direction, event.shiftKey ? 0 : 1 / 200);
    this.keys = {
      ArrowLeft: step(-1),
      ArrowRight: step(1),
      ArrowDown: step(-1),
      ArrowUp: step(1),
      PageDown: () => this.#step(-1, 1 / 10),
      PageUp: () => this.#step(1, 1 / 10),
      Home: () => this.go(0),
      End: () => this.go(state.memory.last),
      p: () => this.go(state.memory.highest),
      P: () => this.go(state.memory.highest),
    };
    addControls(this, this.canvas, byId("chart-zoom"), changed);
    const scrub = (event) => {
      if (event.type === "pointerdown") this.canvas.setPointerCapture(event.pointerId);
      if (!this.canvas.hasPointerCapture(event.pointerId) || !this.columns) return;
      const { moments } = this.columns;
      state.moment = moments[clamp(Math.floor(event.offsetX - Chart.MARGIN.left), 0, moments.length - 1)];
      changed();
    };
    this.canvas.onpointerdown = this.canvas.onpointermove = scrub;
  }

  /** Shows all of the device's recording, along one of the two axes. */
  reset(byTime) {
    this.byTime = byTime;
    this.zoom.reset();
    this.zoom.fit(this.#place(0), this.#place(this.state.memory.last + 1));
    this.columns = null;
  }

  go(moment) {
    this.state.moment = clamp(moment, 0, this.state.memory.last);
    this.zoom.reveal(this.centre());
  }

  centre() {
    return this.#place(this.state.moment);
  }

  placeOf(event) {
    return this.zoom.from + ((event.offsetX - Chart.MARGIN.left) / this.width) * this.zoom.span;
  }

  #place(moment) {
    return this.byTime ? this.state.memory.times[moment] : moment;
  }

  #momentAt(place) {
    return Math.max(0, search(this.state.memory.last + 1, (moment) => this.#place(moment) > place) - 1);
  }

  /** Moves by a fraction of the view, and by one event at least. */
  #step(direction, fraction) {
    const next = this.state.moment + direction;
    const far = fraction ? this.#momentAt(this.centre() + direction * fraction * this.zoom.span) : next;
    this.go(direction > 0 ? Math.max(next, far) : Math.min(next, far));
  }

  /** Each column of pixels shows its fullest moment, so that no peak is too brief to see. */
  #summarize() {
    const { from, span } = this.zoom;
    const { width, byTime } = this;
    const key = `${from} ${span} ${width}`;
    const { memory, grouping } = this.state;
    if (this.columns?.key === key && this.columns.grouping === grouping) return this.columns;
    const { times, last } = memory;
    const { shown, eventColour, startByColour } = grouping;
    // Reserved bytes belong to no group, and would keep the scale of what is hidden.
    const ceiling = grouping.hiding ? shown : memory.reserved;
    const moments = new Int32Array(width);
    const tops = new Float64Array(width);
    const stacks = [];
    const held = startByColour.slice();
    for (let column = 0, counted = 0; column < width; ++column) {
      const end = column + 1 === width ? from + span + 0.5 : from + (span * (column + 1)) / width;
      let moment = this.#momentAt(from + (span * column) / width);
      let fullest = moment;
      let top = ceiling[moment];
      while (++moment <= last && (byTime ? times[moment] : moment) < end) {
        if (shown[moment] > shown[fullest]) fullest = moment;
        if (ceiling[moment] > top) top = ceiling[moment];
      }
      for (; counted < fullest; ++counted) held[eventColour[counted + 1]] += shown[counted + 1] - shown[counted];
      moments[column] = fullest;
      tops[column] = top;
      stacks.push(held.slice());
    }
    return (this.columns = { key, grouping, moments, tops, stacks });
  }

  draw() {
    const surface = prepare(this.canvas);
    const { left, right, top, bottom } = Chart.MARGIN;
    this.width = Math.max(1, surface.width - left - right);
    const height = surface.height - top - bottom;
    const columns = this.#summarize();
    const most = Math.max(1024, ...columns.tops) * 1.04;
    const plot = {
      ...surface,
      height,
      most,
      x: (place) => ((place - this.zoom.from) / this.zoom.span) * this.width,
      y: (bytes) => height - (bytes / most) * height,
    };
    surface.context.translate(left, top);
    this.#drawAreas(plot, columns);
    this.#drawAxes(plot);
    this.#drawMarks(plot);
  }

  #drawAreas({ context, y, colour, groupColours }, { tops, stacks }) {
    const fill = (heights, style) => {
      context.fillStyle = style;
      for (let first = 0, column = 1; column <= heights.length; ++column) {
        if (heights[column] === heights[first]) continue;
        context.fillRect(first, y(heights[first]), column - first, y(0) - y(heights[first]));
        first = column;
      }
    };
    fill(tops, colour("idle"));
    const heights = stacks.map((stack) => stack.reduce((sum, bytes) => sum + bytes));
    for (const layer of this.state.grouping.layers) {
      fill(heights, groupColours[layer]);
      stacks.forEach((stack, column) => (heights[column] -= stack[layer]));
    }
    if (this.state.grouping.hiding) return;
    context.fillStyle = colour("text");
    tops.forEach((bytes, column) => {
      const [here, before] = [Math.round(y(bytes)), Math.round(y(tops[column - 1] ?? bytes))];
      context.fillRect(column, Math.min(here, before) - 1, 1, Math.abs(here - before) + 2);
    });
  }

  #drawAxes({ context, height, most, x, y, colour }) {
    context.fillStyle = colour("quiet");
    context.textAlign = "right";
    const byteStep = 2 ** Math.ceil(Math.log2(most / 6));
    for (let bytes = 0; bytes <= most; bytes += byteStep) {
      context.fillText(formatBytes(bytes).replace(/\.?0+ (?=.iB)/, " "), -8, y(bytes));
      context.fillRect(-4, Math.round(y(bytes)), 4, 1);
    }
    context.fillRect(0, height, this.width, 1);
    context.textAlign = "center";
    const { from, span } = this.zoom;
    const rough = Math.max(1, span / Math.max(1, this.width / 120));
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const dropped = this.byTime ? 0 : this.state.memory.dropped;
    for (let tick = 0, first = Math.ceil((from + dropped) / step); tick <= span / step; ++tick) {
      const place = (first + tick) * step - dropped;
      if (x(place) > this.width - 25) break;
      const label = this.byTime ? formatTime(place, step) : formatCount(place + dropped);
      context.fillText(label, x(place), height + 14);
      context.fillRect(Math.round(x(place)), height, 1, 4);
    }
  }

  #drawMarks({ context, height, x, colour }) {
    const { memory, moment } = this.state;
    let labelled = false;
    const mark = (at, style, label) => {
      const place = Math.min(Math.floor(x(this.#place(at))), this.width + 1);
      if (place < 0 || place > this.width) return;
      context.fillStyle = colour(style);
      context.fillRect(place - 1, -4, 2, height + 4);
      context.textAlign = place > this.width - 50 ? "right" : "center";
      if (label) context.fillText(label, place, -11);
      labelled ||= label !== "";
    };
    const failures = memory.failureMoment;
    for (let i = failures.length - 1, drawn = Infinity; i >= 0; --i) {
      const place = x(this.#place(failures[i]));
      if (drawn - place < 2) continue;
      drawn = place;
      mark(failures[i], "alarm", labelled ? "" : "out of memory");
    }
    const atPeak = moment === memory.highest && memory.peak.moment >= 0;
    mark(moment, "accent", atPeak && !labelled ? "peak" : "");
  }
}
