// Joins the views. They share one state: the device, the moment, and which groups are chosen or hidden.

const snapshot = JSON.parse(byId("data").textContent);
const state = {
  memory: null,
  moment: 0,
  by: "site",
  hidden: { site: new Set(), pool: new Set() },
  grouping: null, // Made from `memory`, `by` and `hidden`.
  chosenGroup: -1,
};
const chart = new Chart(state, changed);
const addressMap = new AddressMap(state, changed);
const groupTable = new GroupTable(state, changed, toggleHidden);
let drawnMoment = -1;
let frame = 0;

function changed() {
  document.body.setAttribute("aria-busy", true);
  frame ||= requestAnimationFrame(draw);
}

function draw() {
  frame = 0;
  const { memory, moment } = state;
  if (!memory) return;
  if (moment !== drawnMoment) {
    const blocks = memory.blocksAt(moment);
    addressMap.update(blocks);
    groupTable.update(blocks);
    describeMoment();
    drawnMoment = moment;
  }
  if (memory.recorded) chart.draw();
  addressMap.draw();
  groupTable.draw();
  document.body.setAttribute("aria-busy", false);
}

/** Follows a change of the device, of the kind of group, or of what is hidden. */
function regroup() {
  const { memory, by, hidden } = state;
  const { hiding } = (state.grouping = new Grouping(memory, by, hidden));
  drawnMoment = -1;
  for (const kind in KINDS) byId(`by-${kind}`).setAttribute("aria-pressed", kind === by);
  byId("stacked").textContent = `live${hiding ? " and not hidden" : ""}, by ${KINDS[by].noun}`;
  byId("reserved-key").hidden = !memory.placed || hiding > 0;
  byId("groups-title").textContent = KINDS[by].title;
  byId("groups-heading").textContent = KINDS[by].heading;

  const hadFocus = byId("hidden").contains(document.activeElement);
  const buttons = Object.entries(KINDS).flatMap(([kind, { names, format }]) => [...hidden[kind]].map((group) => {
    const name = memory[names][group];
    const button = element("button", "", `Show ${kind === "pool" && name !== null ? "pool " : ""}${format(name)}`);
    button.onclick = () => toggleHidden(kind, group);
    return button;
  }));
  byId("hidden-groups").replaceChildren(...buttons);
  byId("hidden").hidden = buttons.length === 0;
  if (hadFocus) (buttons[0] ?? byId("sort-now")).focus();
}

function toggleHidden(kind, group) {
  if (!state.hidden[kind].delete(group)) state.hidden[kind].add(group);
  if (kind === state.by && group === state.chosenGroup) state.chosenGroup = -1;
  regroup();
  changed();
}

function groupBy(by) {
  Object.assign(state, { by, chosenGroup: -1 });
  groupTable.reset();
  regroup();
}

function describeMoment() {
  const { memory, moment, grouping } = state;
  const [live, hidden] = [memory.live[moment], memory.live[moment] - grouping.shown[moment]].map((bytes) => formatBytes(bytes));
  byId("hidden-bytes").textContent = `${hidden} of the ${live} live at the cursor is hidden.`;
  const time = memory.when(memory.times[moment]);
  let text = `${memory.timed ? `${time}, after` : "After"} ${plural(memory.dropped + moment, "event")}: `;
  text += `${live} live${grouping.hiding ? ` (${hidden} of it hidden)` : ""}`;
  if (memory.placed) text += `, ${formatBytes(memory.reserved[moment])} reserved`;
  const failure = memory.failureMoment.indexOf(moment);
  if (failure >= 0) text += `; ${describeFailure(memory, failure)}`;
  byId("moment").textContent = text;
  byId("map-when").textContent = memory.recorded ? `at ${time}` : "";
  chart.canvas.setAttribute("aria-valuemax", memory.last);
  chart.canvas.setAttribute("aria-valuenow", moment);
  chart.canvas.setAttribute("aria-valuetext", text);
}

function describeFailure(memory, failure) {
  const site = formatSite(memory.sites[memory.failureSite[failure]]);
  return `${formatBytes(memory.failureBytes[failure])} was refused to ${site}`;
}

function showNotices(memory) {
  const notices = snapshot.error ? [element("p", "alarm", snapshot.error)] : [];
  const note = (text) => notices.push(element("p", "", text));
  const failures = memory?.failureMoment.length;
  if (failures) {
    note(`Out of memory ${failures === 1 ? "once" : `${formatCount(failures)} times`}. ` +
      `At ${memory.when(memory.times[memory.failureMoment.at(-1)])}, ${describeFailure(memory, failures - 1)}.`);
  }
  if (!memory) {
    note("The program had opened no device, so there is no memory to show.");
  } else if (!memory.recorded) {
    note(`This device was not recorded. For call sites and events, run with ${snapshot.howToRecord}.`);
  } else if (memory.dropped > 0) {
    note(`The first ${plural(memory.dropped, "event")} did not fit; raise memory_history to keep more. ` +
      "What is live, and the call sites at the peak, are still exact." +
      (memory.peak.moment < 0 ? " The peak came before the chart begins." : ""));
  }
  byId("notices").replaceChildren(...notices);
}

function showTotals(memory) {
  const { stats, peak, recorded, last, dropped, reserved } = memory;
  const peakLive = recorded ? peak.bytes : stats.peak_allocated;
  // The program may have reset the statistics' peaks, which leaves the recording as it is.
  const peakReserved = reserved.reduce((a, b) => Math.max(a, b), Math.max(stats.peak_reserved, peakLive));
  const totals = [
    ["Peak live", formatBytes(peakLive), recorded ? `at ${memory.when(peak.time)}` : ""],
    ["Peak reserved", "peak_reserved" in stats ? formatBytes(peakReserved) : "Not in the file",
      "limit" in stats ? `of ${formatBytes(stats.limit)}` : ""],
    ["Live at the end", formatBytes(stats.allocated), "reserved" in stats ? `${formatBytes(stats.reserved)} reserved` : ""],
    ["Events", formatCount(last), dropped ? `${formatCount(dropped)} dropped` : ""],
  ];
  byId("totals").replaceChildren(...totals.map(([name, value, remark]) =>
    element("div", "", element("dt", "", name),
      element("dd", "", element("b", "", value), " ", element("span", "quiet", remark)))));
}

const loaded = [];
let wantedDevice = -1;

async function showDevice(index) {
  wantedDevice = index;
  document.body.setAttribute("aria-busy", true);
  [...byId("devices").children].forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  const device = snapshot.devices[index];
  loaded[index] ??= unpack(device).then((columns) => new Memory(device, columns, snapshot));
  const memory = await loaded[index];
  if (index !== wantedDevice) return;
  const ranOutAt = snapshot.error ? memory.failureMoment.at(-1) : undefined;
  Object.assign(state, { memory, moment: ranOutAt ?? memory.highest });
  groupBy(state.by);
  setAxis(memory.timed && !memory.comesInBursts());
  byId("by-time").parentNode.hidden = !memory.timed;
  byId("map-name").textContent = memory.placed ? "Addresses" : "Blocks";
  for (const part of document.querySelectorAll(".placed")) part.hidden = !memory.placed;
  addressMap.reset();
  showNotices(memory);
  showTotals(memory);
  byId("history").hidden = !memory.recorded;
  byId("to-peak").textContent = memory.peak.moment < 0 ? "Highest" : "Peak";
  byId("kinds").hidden = snapshot.pools.length === 1;
  byId("main").hidden = false;
  draw();
}

function showFault(error) {
  byId("notices").replaceChildren(element("p", "alarm", `This page cannot be shown: ${error}`));
  document.body.setAttribute("aria-busy", false);
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").setAttribute("aria-pressed", dark);
  if (state.memory) changed();
}

function setAxis(byTime) {
  chart.reset(byTime);
  byId("by-time").setAttribute("aria-pressed", byTime);
  byId("by-event").setAttribute("aria-pressed", !byTime);
}

function start() {
  document.title = byId("title").textContent = snapshot.title;
  const taken = new Date(snapshot.time * 1000).toLocaleString();
  byId("origin").textContent = snapshot.kind + (snapshot.time ? ` of process ${snapshot.pid}, ${taken}` : "");

  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => setDark(prefersDark.matches);
  setDark(prefersDark.matches);
  byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));

  const actions = {
    "to-peak": () => chart.go(state.memory.highest),
    "to-end": () => chart.go(state.memory.last),
    "by-time": () => setAxis(true),
    "by-event": () => setAxis(false),
    "by-site": () => groupBy("site"),
    "by-pool": () => groupBy("pool"),
    "show-all": () => {
      for (const groups of Object.values(state.hidden)) groups.clear();
      regroup();
    },
  };
  for (const [id, act] of Object.entries(actions)) {
    byId(id).onclick = () => {
      act();
      changed();
    };
  }
  const resized = new ResizeObserver(() => state.memory && changed());
  for (const view of [chart, addressMap]) resized.observe(view.canvas);

  snapshot.devices.forEach(({ name }, index) => {
    byId("devices").appendChild(element("button", "", name)).onclick = () => showDevice(index).catch(showFault);
  });
  byId("devices").hidden = !snapshot.devices[0]?.name;
  if (snapshot.devices.length > 0) {
    showDevice(snapshot.main).catch(showFault);
  } else {
    showNotices(null);
    document.body.setAttribute("aria-busy", false);
  }
}

start();
