// Runs once for each view of a Navigator. `map`, `hint`, `data`, `state` and `view` are Panel's.
const GESTURES = {
  f: "fuse", s: "split", a: "auto", n: "nearest", u: "undo", r: "redo", c: "colour", o: "open",
  arrowdown: "next", arrowup: "previous",
}
const nodes = () => state.plot.model.renderers.find((each) => each.name == "nodes").data_source
const frame = () => ["x_range", "y_range"].map((name) => state.plot.model[name])

function extent(indices) {
  const {x, y, width} = nodes().data, box = [Infinity, Infinity, -Infinity, -Infinity]
  for (const i of indices) {
    box[0] = Math.min(box[0], x[i] - width[i] / 2), box[1] = Math.min(box[1], y[i] - 10)
    box[2] = Math.max(box[2], x[i] + width[i] / 2), box[3] = Math.max(box[3], y[i] + 10)
  }
  return box
}

function centre(x, y, width, height) {
  const [across, down] = frame()
  across.setv({start: x - width / 2, end: x + width / 2})
  down.setv({start: y - height / 2, end: y + height / 2})
}

state.zoom = () => {
  if (!state.plot || !nodes().selected.indices.length) return
  const [left, bottom, right, top] = extent(nodes().selected.indices)
  const {inner_width: width, inner_height: height} = state.plot.model
  const zoom = Math.min((width - 120) / (right - left), (height - 120) / (top - bottom), 1.8)
  if (zoom > 0) centre((left + right) / 2, (bottom + top) / 2, width / zoom, height / zoom)
}

// The minimap shows only while a part of the graph is out of sight.
function drawMap() {
  const {x, y, width} = nodes().data, [across, down] = frame()
  const [left, bottom, right, top] = state.whole = extent([...x].keys())
  map.hidden = across.start <= left && right <= across.end && down.start <= bottom && top <= down.end
  if (map.hidden) return
  const pen = map.getContext("2d"), sx = map.width / (right - left), sy = map.height / (top - bottom)
  const chosen = new Set(nodes().selected.indices)
  pen.clearRect(0, 0, map.width, map.height)
  for (const is_chosen of [false, true]) {
    pen.fillStyle = is_chosen ? "#00476e" : "#b4bcc8"
    for (let i = 0; i < x.length; i++) if (chosen.has(i) == is_chosen)
      pen.fillRect((x[i] - width[i] / 2 - left) * sx, (top - y[i] - 8) * sy, Math.max(width[i] * sx, 2), Math.max(16 * sy, 2))
  }
  const [x0, x1] = [across.start, across.end].map((at) => Math.min(Math.max((at - left) * sx, 1), map.width - 1))
  const [y0, y1] = [down.end, down.start].map((at) => Math.min(Math.max((top - at) * sy, 1), map.height - 1))
  Object.assign(pen, {fillStyle: "#0072b222", strokeStyle: "#0072b2", lineWidth: 2})
  pen.fillRect(x0, y0, x1 - x0, y1 - y0)
  pen.strokeRect(x0, y0, x1 - x0, y1 - y0)
}

map.onpointerdown = map.onpointermove = (event) => {
  if (event.buttons != 1) return
  if (event.type == "pointerdown") map.setPointerCapture(event.pointerId)
  else if (!map.hasPointerCapture(event.pointerId)) return
  const [left, bottom, right, top] = state.whole, [across, down] = frame(), box = map.getBoundingClientRect()
  const within = (at) => Math.min(Math.max(at, 0), 1)
  const x = left + within((event.clientX - box.left) / box.width) * (right - left)
  const y = top - within((event.clientY - box.top) / box.height) * (top - bottom)
  centre(x, y, across.end - across.start, down.end - down.start)
}

state.listening?.abort()
const {signal} = state.listening = new AbortController()
view.parent.el.addEventListener("graphchange", ({detail}) => {
  state.plot = detail
  state.pending ??= requestAnimationFrame(() => { state.pending = null; drawMap() })
}, {signal})

// In a notebook, keys are the explorer's only while the focus is inside it.
const root = view.root.el
root.setAttribute("data-lm-suppress-shortcuts", "true")
document.addEventListener("keydown", (event) => {
  const path = event.composedPath(), app = path.some((each) => each.classList?.contains("app"))
  const is_page = path[0] == document.body && !root.classList.contains("embedded")
  const is_typing = path[0].matches?.("input:not([type=checkbox]), select, textarea")
  if (!map.isConnected || !(is_page || (app && path.includes(root))) || is_typing || event.altKey) return
  if ((root.shadowRoot?.querySelector(".veil")?.checkVisibility?.())) return
  let key = event.key.toLowerCase()
  if (event.ctrlKey || event.metaKey) key = key != "z" ? "" : event.shiftKey ? "r" : "u"
  if (key.startsWith("arrow") && path.some((each) => each.classList?.contains("board"))) return
  if (key in GESTURES) data.pressed = [GESTURES[key], event.shiftKey, Date.now()]
  else if (key == "z") state.zoom()
  else if (key == "0") state.plot?.reset()
  else if (key == "escape") { data.pressed = ["clear", false, Date.now()]; return }
  else if (key == "/") view.parent.owner.query_one((each) => each.model.css_classes?.includes("find") && each.parent.parent == view.parent)?.input_el.focus()
  else return
  event.preventDefault()
  event.stopPropagation()
}, {signal, capture: true})

// Storage can be forbidden, as in a sandboxed frame.
const SEEN = "fusion-explorer-hint"
state.dismiss = () => { hint.hidden = true; try { localStorage.setItem(SEEN, "seen") } catch {} }
try { hint.hidden = localStorage.getItem(SEEN) != null } catch { hint.hidden = false }
hint.querySelector("button").onclick = state.dismiss
self.stage()
