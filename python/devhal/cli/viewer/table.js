// The table of call sites or pools: what each holds at the peak, and at the cursor.

class GroupTable {
  static FIRST_ROWS = 9;

  constructor(state, changed, toggleHidden) {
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
    byId("groups").onclick = (event) => {
      const button = event.target.closest("button");
      if (!button) return;
      const group = Number(button.value);
      if (button.name === "hide") toggleHidden(state.by, group);
      else state.chosenGroup = state.chosenGroup === group ? -1 : group;
      changed();
    };
  }

  reset() {
    this.rows = GroupTable.FIRST_ROWS;
  }

  /** Takes the blocks of a new moment. */
  update(blocks) {
    this.now = this.state.grouping.tally(blocks);
  }

  draw() {
    const { memory, by, grouping: { peak, knowsPeak, colourOf, hidden } } = this.state;
    const [first, second] = (this.order === "peak" ? [peak, this.now] : [this.now, peak]).map((tally) => tally.bytes);
    const precedes = (a, b) => (first[a] - first[b] || second[a] - second[b]) > 0;
    const top = []; // Sorting all of 100,000 pools would take several frames.
    let [listed, held] = [0, 0];
    for (let group = 0; group < first.length; ++group) {
      if (first[group] + second[group] === 0 && colourOf[group] === COLOURED_GROUPS && !hidden.has(group)) continue;
      ++listed;
      held += first[group];
      if (top.length === this.rows && !precedes(group, top.at(-1))) continue;
      top.splice(search(top.length, (i) => precedes(group, top[i])), 0, group);
      if (top.length > this.rows) top.pop();
    }
    const body = byId("groups");
    const focused = body.contains(document.activeElement) ? document.activeElement : null;
    const most = first[top.find((group) => !hidden.has(group))] || 1;
    body.replaceChildren(...top.map((group) => this.#row(group, first[group] / most)));
    if (focused) body.querySelector(`[name="${focused.name}"][value="${focused.value}"]`)?.focus();

    for (const group of top) held -= first[group];
    byId("more").hidden = listed === top.length;
    byId("more").textContent = `${plural(listed - top.length, `more ${by}`)}, holding ${formatBytes(held)}`;
    byId("sort-peak").textContent = !memory.recorded ? "Live" : knowsPeak ? "At the peak" : "At the highest";
  }

  #row(group, share) {
    const { by, chosenGroup, grouping } = this.state;
    const hidden = grouping.hidden.has(group);
    const name = (whole) => KINDS[by].format(grouping.names[group], whole);
    const [key, bar] = [element("i", hidden ? "key hatched" : "key"), element("div", "share")];
    if (!hidden) {
      key.style.background = bar.style.background = `var(--group-${grouping.colourOf[group]})`;
      bar.style.width = `${100 * share}%`;
    }
    const choose = element("button", "", key, name(false));
    Object.assign(choose, { name: "choose", value: group, title: name(true) });
    choose.setAttribute("aria-pressed", group === chosenGroup);
    const hide = element("button", "", hidden ? "Show" : "Hide");
    Object.assign(hide, { name: "hide", value: group });
    hide.setAttribute("aria-label", `${hide.textContent} ${name(false)}`);
    const cells = [grouping.peak, this.now].flatMap(({ bytes, blocks }) => [
      element("td", "", blocks[group] ? formatBytes(bytes[group]) : "–"),
      element("td", "quiet", blocks[group] ? `×${formatCount(blocks[group])}` : ""),
    ]);
    return element("tr", hidden ? "quiet" : "", element("td", "", choose, bar), ...cells, element("td", "", hide));
  }
}
