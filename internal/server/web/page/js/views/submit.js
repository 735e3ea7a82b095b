// Submitting a framework: a short form for one command, or a whole descriptor.

import { frameworkPath, getJSON, send } from "../api.js";
import { h } from "../dom.js";
import { poll, redraw, repeat } from "../live.js";
import { acknowledge, openDialog } from "../overlays.js";
import { isCompleted } from "../phases.js";
import { frameworkHref, go } from "../router.js";
import { button, field, menu, pageHeader, refusal, segments, whenLoaded } from "../widgets.js";
import { descriptorText } from "../yaml.js";
import { planPanel } from "./plan.js";
import { nameRule } from "./signin.js";

const emptyDraft = () => ({ name: "", command: "", description: "", tasks: 1, gpus: 0, cpus: 1, memory: "2Gi", queue: "", runtime: "", text: null });

// What has been typed outlasts a look at another view.
let newDraft = emptyDraft();

export function submitView({ from }, server) {
  if (!from) return { title: "New framework", content: [pageHeader("New framework"), editor(newDraft, server)] };
  const loaded = repeat(`draft ${from}`, from, async (state, signal) => {
    state.data ??= await draftOf(from, signal);
    return 60_000;
  });
  const title = `Edit ${from}`;
  const subtitle = "A new version starts the framework afresh. Under another name, it is submitted as a copy.";
  return { title, content: [pageHeader(title, subtitle), whenLoaded(loaded, (draft) => editor(draft, server))] };
}

async function draftOf(name, signal) {
  const [request, status] = await Promise.all(["FrameworkRequest", "FrameworkStatus"].map((part) => getJSON(`${frameworkPath(name)}/${part}`, signal)));
  const descriptor = request.frameworkDescriptor;
  if (isCompleted(status)) Object.assign(descriptor, { version: descriptor.version + 1, executionType: "START" });
  return { name, replaces: name, text: descriptorText(descriptor) };
}

function textOf(draft, server) {
  const resource = { gpuNumber: Number(draft.gpus), cpuNumber: Number(draft.cpus), memoryMB: draft.memory };
  return draft.text ?? descriptorText({
    description: draft.description || null,
    user: { name: server.user },
    runtime: draft.runtime || null,
    platformSpecificParameters: draft.queue ? { queue: draft.queue } : null,
    taskRoles: { worker: { taskNumber: Number(draft.tasks), taskService: { entryPoint: draft.command, resource } } },
  });
}

function change(draft, changes) {
  Object.assign(draft, { plan: null, error: null }, changes);
  redraw();
}

function editor(draft, server) {
  const bind = (name) => ({ name, value: draft[name], oninput: (event) => change(draft, { [name]: event.target.value }) });
  const isForm = draft.text === null;
  const switchTo = (mode) => {
    if (mode === "descriptor") change(draft, { text: draft.setAside ?? textOf(draft, server), setAside: null });
    else if (!isForm) change(draft, { text: null, setAside: draft.text === textOf({ ...draft, text: null }, server) ? null : draft.text });
  };
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(draft, event.submitter?.name === "check" ? check : submit, textOf(draft, server));
  };
  return h("div.submit",
    h("form.card.stack", { onsubmit, "aria-busy": Boolean(draft.busy) },
      !draft.replaces && segments("Form", [["command", "Command"], ["descriptor", "Descriptor"]], isForm ? "command" : "descriptor", switchTo),
      field("Name", h("input", { ...bind("name"), ...nameRule, required: true, placeholder: "train-resnet", autocomplete: "off" })),
      h("div.stack", { key: isForm }, isForm ? commandFields(draft, bind) : descriptorFields(draft, bind)),
      draft.error && refusal(draft.error),
      h("div.actions",
        h("button.button.primary", { type: "submit" }, "Submit"),
        h("button.button", { type: "submit", name: "check" }, "Check placement"))),
    planPanel(draft.plan));
}

function commandFields(draft, bind) {
  const amount = (label, name, min) => field(label, h("input", { ...bind(name), type: "number", min, step: 1, required: true }));
  const schema = poll("schema", "v1/descriptor.schema.json", 60_000).data;
  const runtimes = ["", ...(schema?.properties.runtime.enum ?? [])].map((name) => [name, name || "None"]);
  return [
    field("Command", h("textarea.mono", { ...bind("command"), rows: 4, required: true, spellcheck: "false", placeholder: "python train.py" }),
      "Each task runs it with bash."),
    h("div.field-row", amount("Tasks", "tasks", 1), amount("GPUs each", "gpus", 0), amount("CPUs each", "cpus", 1),
      field("Memory each", h("input", { ...bind("memory"), required: true }))),
    h("div.field-row",
      field("Queue", h("input", { ...bind("queue"), placeholder: "default" })),
      field("Runtime", menu("Runtime", runtimes, draft.runtime, (runtime) => change(draft, { runtime })))),
    field("Description", h("input", { ...bind("description"), placeholder: "Optional", autocomplete: "off" })),
  ];
}

const maxFileBytes = 1 << 20;

function descriptorFields(draft, bind) {
  const load = async ({ target }) => {
    const [file] = target.files;
    if (file.size > maxFileBytes) change(draft, { error: new Error(`${file.name} is larger than 1 MiB, too large for a descriptor`) });
    else change(draft, { text: await file.text(), name: draft.name || file.name.replace(/\.\w+$/, "") });
    target.value = "";
  };
  return [
    field("Descriptor, in YAML or JSON", h("textarea.mono", { ...bind("text"), rows: 20, required: true, spellcheck: "false", wrap: "off" })),
    h("div", h("input", { type: "file", accept: ".yaml,.yml,.json", hidden: true, onchange: load }),
      button("Open a file…", ({ currentTarget }) => currentTarget.previousSibling.click(), { class: "small" })),
  ];
}

async function attempt(draft, action, text) {
  if (draft.busy) return;
  change(draft, { busy: true });
  const outcome = await action(draft, text).catch((error) => ({ error }));
  change(draft, { busy: false, ...outcome });
}

async function check({ name }, text) {
  return { plan: await (await send("POST", `${frameworkPath(name)}/DryRun`, text)).json() };
}

async function submit(draft, text) {
  const { name, replaces } = draft;
  const put = async (headers) => {
    acknowledge(`Submitted ${name}`, await send("PUT", frameworkPath(name), text, headers));
    if (draft === newDraft) newDraft = emptyDraft();
    go(frameworkHref(name));
  };
  await put(name === replaces ? {} : { "If-None-Match": "*" }).catch((error) => {
    if (error.status !== 412) throw error;
    const body = () => h("p.muted", "A framework of this name exists. Its descriptor would be replaced with this one.");
    openDialog({ title: `Replace ${name}?`, body, confirm: "Replace", danger: true, act: () => put({}) });
  });
}
