// The table of call sites: what each holds at the peak, and at the cursor.

class SiteTable {
  static FIRST_ROWS = 9;

  constructor(state, changed) {
    this.state = state;
    this.order = "peak";
    for (const order of ["peak", "now"]) {
      byId(`sort-${order}`).onclick = (event) => {
        byId(`sort-${this.order}`).parentNode.removeAttribute("aria-sort");
        event.target.parentNode.setAttribute("aria-sort", "descending");
        this.order = order;
        changed();
      };
    }
    byId("more").onclick = () => {
      this.rows += 50;
      changed();
    };
    byId("sites").onclick = (event) => {
      const button = event.target.closest("button");
      if (!button) return;
      state.site = state.site === Number(button.value) ? -1 : Number(button.value);
      changed();
    };
  }

  reset() {
    const { peakSite, peakBytes, peakBlocks, recorded } = this.state.memory;
    this.rows = SiteTable.FIRST_ROWS;
    this.peak = this.#tally();
    peakSite.forEach((site, i) => {
      this.peak.bytes[site] = peakBytes[i];
      this.peak.blocks[site] = peakBlocks[i];
    });
    byId("sort-peak").textContent = recorded ? "At the peak" : "Live";
  }

  #tally() {
    const count = this.state.memory.sites.length;
    return { bytes: new Float64Array(count), blocks: new Float64Array(count) };
  }

  /** Takes the blocks of a new moment. */
  update(blocks) {
    const { blockSite, blockBytes } = this.state.memory;
    const now = (this.now = this.#tally());
    for (let i = 0; i < blocks.length; ++i) {
      now.bytes[blockSite[blocks[i]]] += charge(blockBytes[blocks[i]]);
      ++now.blocks[blockSite[blocks[i]]];
    }
  }

  draw() {
    const { memory } = this.state;
    const [first, second] = (this.order === "peak" ? [this.peak, this.now] : [this.now, this.peak])
      .map((tally) => tally.bytes);
    const listed = [...first.keys()]
      .filter((site) => first[site] + second[site] > 0 || memory.colourOf[site] < COLOURED_SITES)
      .sort((a, b) => first[b] - first[a] || second[b] - second[a]);
    const body = byId("sites");
    const focused = body.contains(document.activeElement) ? document.activeElement.value : null;
    const most = first[listed[0]] || 1;
    body.replaceChildren(...listed.slice(0, this.rows).map((site) => this.#row(site, first[site] / most)));
    if (focused !== null) body.querySelector(`button[value="${focused}"]`)?.focus();

    const rest = listed.slice(this.rows);
    const held = rest.reduce((sum, site) => sum + first[site], 0);
    byId("more").hidden = rest.length === 0;
    byId("more").textContent = `${plural(rest.length, "more site")}, holding ${formatBytes(held)}`;
  }

  #row(site, share) {
    const { memory } = this.state;
    const [key, bar] = [element("i", "key"), element("div", "share")];
    key.style.background = bar.style.background = `var(--site-${memory.colourOf[site]})`;
    bar.style.width = `${100 * share}%`;
    const button = element("button", "", key, formatSite(memory.sites[site]));
    button.value = site;
    button.title = formatSite(memory.sites[site], true);
    button.setAttribute("aria-pressed", site === this.state.site);
    const cells = [this.peak, this.now].flatMap(({ bytes, blocks }) => [
      element("td", "", blocks[site] ? formatBytes(bytes[site]) : "–"),
      element("td", "quiet", blocks[site] ? `×${formatCount(blocks[site])}` : ""),
    ]);
    return element("tr", "", element("td", "", button, bar), ...cells);
  }
}
