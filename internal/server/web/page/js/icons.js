import { h } from "./dom.js";

// Each is one stroked path on a grid of 16.
const paths = {
  jobs: "M8 2 14 5 8 8 2 5ZM2 8l6 3 6-3M2 11l6 3 6-3",
  nodes: "M2.5 2.5h11V7h-11ZM2.5 9h11v4.5h-11ZM5 4.75h.01M5 11.25h.01",
  queues: "M3 2.5v8a2 2 0 0 0 2 2h2M3 7.5h4M6.5 2.5H13M9.5 7.5H13M9.5 12.5H13",
  plus: "M8 3v10M3 8h10",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0ZM10.5 10.5l3 3",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7Z",
  keyboard: "M1.5 4h13v8h-13ZM4.5 6.8h.01M8 6.8h.01M11.5 6.8h.01M5.5 9.5h5",
  user: "M10.5 5a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0ZM3 13.5c.5-4.5 9.5-4.5 10 0",
  stop: "M4 4h8v8H4Z",
  scale: "M5 13V3M2.5 5.5 5 3l2.5 2.5M11 3v10M8.5 10.5 11 13l2.5-2.5",
  edit: "M2.5 13.5l.6-3 8-8 2.4 2.4-8 8ZM9.5 4l2.5 2.5",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  download: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  resume: "M4.5 2.8v10.4L13 8Z",
  folder: "M2 3.5h4.2l1.5 1.8H14v7.2H2Z",
  link: "M3 13V9.5a3 3 0 0 1 3-3h7M10 3.5l3 3-3 3",
  logs: "M3 4.5 6.5 8 3 11.5M8.5 11.5H13",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  waiting: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0ZM8 4.8V8l2.2 1.4",
  warning: "M8 2.2 14.3 13.3H1.7ZM8 6.5v3M8 11.5h.01",
  failed: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0ZM8 5v3.5M8 11h.01",
  succeeded: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0ZM5.5 8.2l1.8 1.8 3.2-3.7",
  stopped: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0ZM5.5 8h5",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: paths[name] }));
