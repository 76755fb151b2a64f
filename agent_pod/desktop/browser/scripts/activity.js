// What a document has asked to be woken for, and whether it is animating.
const MOST_ELEMENTS = 10000;
const state = lasting("activity", {token: String(Math.random())});

// A plug-in and a video draw on their own schedule. A huge page would take too long to search.
function mayMove() {
  const roots = [document];
  let count = 0;
  for (const element of nodes(document, 0)) {
    const plays = element.localName == "video" && !element.paused;
    if (++count > MOST_ELEMENTS || plays || /^(embed|object)$/.test(element.localName)) return true;
    if (element.shadowRoot) roots.push(element.shadowRoot);
  }
  return member(document, "contentType") == "application/pdf"
    || roots.some(root => member(root, "getAnimations").call(root).some(each => each.playState == "running"));
}

// Each of these is numbered in order, across worlds. So the next number, less ours, is the page's count.
function report(_, whole) {
  const timer = setTimeout(() => {}), frame = requestAnimationFrame(() => {}), idle = requestIdleCallback(() => {});
  clearTimeout(timer);
  cancelAnimationFrame(frame);
  cancelIdleCallback(idle);
  asked.callbacks++;
  const hasKeyboard = window == top && member(document, "hasFocus").call(document);
  return {
    token: state.token,
    timers: timer - asked.timers,
    callbacks: frame + idle - asked.callbacks,
    may_move: whole && mayMove(),
    has_keyboard: hasKeyboard,
    place: whole && hasKeyboard ? viewportPlace() : null,
    size: whole && hasKeyboard ? [innerWidth, innerHeight] : null,
  };
}

return {report};
