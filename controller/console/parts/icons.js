// Line icons, on a grid of 20.

import { h } from "../core/dom.js";

const RING = "M10 2.75a7.25 7.25 0 1 0 .01 0z";
const PATHS = {
  fleet: "M2.5 10.5h3l2.5-6 4 11 2.5-5h3",
  desktops:
    "M4 3.5h12A1.5 1.5 0 0 1 17.5 5v7.5A1.5 1.5 0 0 1 16 14H4a1.5 1.5 0 0 1-1.5-1.5V5A1.5 1.5 0 0 1 4 3.5zM7 17h6M10 14v3",
  jobs: "M3 6.5h14v9.5H3zM7.25 6.5V4h5.5v2.5M3 11h14",
  batches: "M10 3l7.5 3.75L10 10.5 2.5 6.75zM2.5 10.25 10 14l7.5-3.75M2.5 13.75 10 17.5l7.5-3.75",
  accounts: "M6.75 9.5a3.75 3.75 0 1 0 .01 0zM9.5 10.5 16.5 3.5M14.5 5.5 17 8M12 8l1.75 1.75",
  approvals: "M2.5 11 5 4h10l2.5 7v5h-15zM2.5 11h4.25L8 13h4l1.25-2h4.25",
  plus: "M10 4.5v11M4.5 10h11",
  check: "M4.5 10.5 8.25 14 15.5 6",
  cross: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  bin: "M3.5 5.5h13M7.75 5.5V3.25h4.5V5.5M5.25 5.5 6 16.75h8l.75-11.25M8.5 9v4.5M11.5 9v4.5",
  pause: "M7.25 5v10M12.75 5v10",
  play: "M6.5 4.5v11l9-5.5z",
  retry: "M4 10a6 6 0 1 0 2-4.5L4 7.5M4 4v3.5h3.5",
  routine:
    "M3.5 9.5V9a3 3 0 0 1 3-3H16M13.5 3.5 16 6l-2.5 2.5M16.5 10.5v.5a3 3 0 0 1-3 3H4M6.5 11.5 4 14l2.5 2.5",
  download: "M10 3.5v9M6.25 9 10 12.75 13.75 9M4 16.5h12",
  upload: "M10 13V4M6.25 7.5 10 3.75l3.75 3.75M4 16.5h12",
  file: "M5 2.75h6.5L15 6.25v11H5zM11.25 3v3.5h3.5",
  pointer: "M4.5 3.5l12 5.25-5.25 2-2 5.5z",
  left: "M12 5l-5 5 5 5",
  right: "M8 5l5 5-5 5",
  limits:
    "M3.5 6.5h7M14.5 6.5h2M3.5 13.5h2M9.5 13.5h7M12.5 4.5a2 2 0 1 0 .01 0M7.5 11.5a2 2 0 1 0 .01 0",
  warning: "M10 3l7.75 13.5H2.25zM10 8.25v3.5M10 14.1v.01",
  info: `${RING}M10 9.5v4M10 6.75v.01`,
  theme: `${RING}M10 3v14M10 7l4-2.5M10 11l6.5-4M10 15l7-4.25`,
  keyboard: "M2.5 5.5h15v9h-15zM6.5 11.75h7M5.5 8.5h.01M8.5 8.5h.01M11.5 8.5h.01M14.5 8.5h.01",
  leave: "M8 3.5H4v13h4M8.5 10h8M13.5 6.75 16.75 10l-3.25 3.25",
  queued: `${RING}M10 6.25V10l2.5 1.5`,
  running: "M10 2.75A7.25 7.25 0 1 0 17.25 10",
  waiting: `${RING}M8.25 7.5v5M11.75 7.5v5`,
  succeeded: `${RING}M6.75 10.25 9 12.5l4.25-4.75`,
  failed: `${RING}M7.5 7.5l5 5M12.5 7.5l-5 5`,
  cancelled: `${RING}M5 15 15 5`,
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true }, h("path", { d: PATHS[name] }));
