// What the chart and the map share: a sharp canvas, the theme's colours, and zooming.

/** Clears the canvas, and gives a context that counts in CSS pixels. */
function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = devicePixelRatio;
  if (canvas.width !== Math.round(width * scale)) canvas.width = Math.round(width * scale);
  if (canvas.height !== Math.round(height * scale)) canvas.height = Math.round(height * scale);
  const context = canvas.getContext("2d");
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const groupColours = Array.from({ length: COLOURED_GROUPS + 1 }, (_, i) => colour(`group-${i}`));
  return { context, width, height, colour, groupColours };
}

/** A fill of diagonal lines. */
function hatching(context, colour) {
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  tile.fillStyle = colour;
  for (let x = 0; x < 6; ++x) tile.fillRect(x, 5 - x, 1, 1);
  return context.createPattern(tile.canvas, "repeat");
}

/** The part of an axis that is in view. */
class Zoom {
  constructor(least) {
    this.least = least;
    this.reset();
  }

  reset() {
    this.from = 0;
    this.span = Infinity;
  }

  /** Sets the whole axis. A view of all of it stays one. */
  fit(begin, end) {
    const whole = !(this.span < this.end - this.begin);
    this.begin = begin;
    this.end = Math.max(end, begin + this.least);
    this.#place(this.from, whole ? Infinity : this.span);
  }

  scale(factor, around) {
    const span = clamp(this.span * factor, this.least, this.end - this.begin);
    const fraction = clamp((around - this.from) / this.span, 0, 1);
    this.#place(around - fraction * span, span);
  }

  reveal(place) {
    if (place < this.from || place > this.from + this.span) this.#place(place - this.span / 2, this.span);
  }

  #place(from, span) {
    this.span = Math.min(span, this.end - this.begin);
    this.from = clamp(from, this.begin, this.end - this.span);
  }
}

/**
 * Gives a view (a chart or a map) its zoom buttons, the wheel and the keys. The view has `zoom`,
 * `centre()`, `placeOf(event)`, and `keys`, which maps its own keys to their actions.
 */
function addControls(view, canvas, toolbar, changed) {
  const zoom = (factor, around = view.centre()) => view.zoom.scale(factor, around);
  const buttons = [
    ["+", "Zoom in", () => zoom(1 / 2)],
    ["−", "Zoom out", () => zoom(2)],
    ["Fit", "Fit all", () => zoom(Infinity)],
  ];
  for (const [text, label, act] of buttons) {
    const button = toolbar.appendChild(element("button", "", text));
    button.setAttribute("aria-label", label);
    button.onclick = () => {
      act();
      changed();
    };
  }
  const [zoomIn, zoomOut, fit] = buttons.map((button) => button[2]);
  const keys = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit, ...view.keys };
  canvas.onkeydown = (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key](event);
    changed();
  };
  canvas.ondblclick = (event) => {
    zoom(1 / 4, view.placeOf(event));
    changed();
  };
  const onWheel = (event) => {
    if (document.activeElement !== canvas && !event.ctrlKey) return; // The page scrolls instead.
    event.preventDefault();
    zoom(2 ** clamp(event.deltaY / 200, -1, 1), view.placeOf(event));
    changed();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
