// Whatever changes state calls `redraw`, and the whole console is drawn again, once.

let paint = () => {};
let due = false;

export function drawWith(painter) {
  paint = painter;
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    paint();
  });
}
