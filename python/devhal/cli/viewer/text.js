// Numbers and names as text. Names come from the user's program, so they only ever become text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const formatCount = new Intl.NumberFormat("en-US").format;
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatBytes(bytes, digits = 2) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.length; ++unit) bytes /= 1024;
  return `${bytes.toFixed(unit === 0 ? 0 : digits)} ${units[unit]}`;
}

/** With enough digits to tell apart times that differ by `step`. Both are nanoseconds. */
function formatTime(time, step = time / 1000) {
  if (time === 0) return "0 s";
  const [scale, unit] = time >= 1e9 ? [1e9, "s"] : time >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const digits = Math.max(0, Math.ceil(Math.log10(scale / Math.max(step, 1)) - 1e-9));
  return `${(time / scale).toFixed(digits)} ${unit}`;
}

/** A pool is its name, or null. */
const formatPool = (pool) => (pool === null ? "(no pool)" : pool.trim() ? pool : `"${pool}"`);

/** A site is [file, line, function], or null. */
function formatSite(site, withFolder = false) {
  if (!site) return "unknown, or before the recording";
  const [path, line, name] = site;
  const file = withFolder ? path : path.slice(path.lastIndexOf("/") + 1);
  return `${file}${line ? `:${line}` : ""}${name ? ` in ${name}` : ""}`;
}
