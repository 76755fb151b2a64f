// Where things are: on the screen, under a point, or in focus.
function within(root, point) {
  const found = point ? root.elementFromPoint(...point) : root.activeElement;
  // A component with nothing of its own there answers with itself.
  return found == root.host ? null : found;
}

function contentPlace(frame) {
  const rect = frame.getBoundingClientRect(), style = getComputedStyle(frame);
  const scale = rect.width / frame.offsetWidth || 1;
  return [
    rect.left + (frame.clientLeft + parseFloat(style.paddingLeft)) * scale,
    rect.top + (frame.clientTop + parseFloat(style.paddingTop)) * scale,
    scale,
  ];
}

return {
  viewportPlace, within, contentPlace,
  holds: (_, x, y) => x >= 0 && y >= 0 && x < innerWidth && y < innerHeight,
  toolbar: () => document.visibilityState == "visible" && outerHeight
    ? Math.max(Math.round(viewportPlace()[1] - screenY), 0) : null,
  hasFocus: () => document.hasFocus(),
  isVisible: () => document.visibilityState == "visible",
  frameOwner: (_, index) => [...nodes(document, 0)]
    .filter(each => each.matches("iframe,frame") && onScreen(each.getBoundingClientRect()))[index],
};
