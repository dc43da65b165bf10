// The pages work without this. It adds the live list, the countdowns and the keys.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function span(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 120 * 60) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

// Counts from what the server said was left, so the browser's clock may be wrong.
function countDown() {
  for (const time of all("time[data-left]")) {
    time.ends ??= Date.now() + time.dataset.left * 1000;
    const left = Math.floor((time.ends - Date.now()) / 1000);
    time.textContent = left > 0 ? `${span(left)} left` : "expired";
    time.classList.toggle("soon", left < 300);
  }
}

function followKeys(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const rows = all(".queue a");
  const step = { j: 1, k: -1 }[event.key];
  const at = rows.includes(document.activeElement) ? rows.indexOf(document.activeElement) : rows.findIndex((row) => row.ariaCurrent);
  const target = step ? rows[Math.max(at + step, 0)] : all("[data-key]").find((control) => control.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  target.closest("details")?.setAttribute("open", "");
  target.focus();
}

// Only the list is ever replaced. The open call stays as it was shown, so a verdict cannot land on another.
function keepLive(queue) {
  const status = document.getElementById("live");
  const [openID, openVersion] = document.getElementById("approval")?.dataset.version.split(" ") ?? [];
  const idOf = (row) => row?.dataset.version?.split(" ")[0];
  let events, wanted, busy;

  function say(text) {
    if (status.textContent !== text) status.textContent = text;
    status.className = text === "Live" ? "on" : "off";
  }

  function noteVersion(text) {
    const [id, version] = text.split(" ");
    if (id === openID && version !== openVersion) document.getElementById("stale").hidden = false;
  }

  async function load() {
    const response = await fetch(queue.dataset.source);
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error(response.statusText);
    const list = await response.text();
    const focused = idOf(document.activeElement);
    queue.innerHTML = list;
    for (const row of all(".queue a")) {
      noteVersion(row.dataset.version);
      if (idOf(row) === openID) row.ariaCurrent = "true";
      if (idOf(row) === focused) row.focus({ preventScroll: true });
    }
    countDown();
  }

  async function refresh() {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted; await pause(300)) {
      wanted = false;
      await load().catch(() => say("Not connected"));
    }
    busy = false;
  }

  // A hidden tab gives its connection back, as a browser has only six for a host.
  function connect() {
    events?.close();
    if (document.hidden) return;
    const source = (events = new EventSource("events"));
    source.onopen = () => say("Live");
    source.onmessage = ({ data }) => (noteVersion(data), refresh());
    source.onerror = async () => {
      await pause(2000);
      if (source !== events || source.readyState === EventSource.OPEN || document.hidden) return;
      say("Not connected");
      refresh();
      if (source.readyState === EventSource.CLOSED) connect();
    };
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}

countDown();
setInterval(countDown, 1000);
if (document.getElementById("queue")) {
  document.addEventListener("keydown", followKeys);
  keepLive(document.getElementById("queue"));
}
