// A new job, from one of two forms: a short one for a command, or a whole descriptor.

import { getJSON, jobPath } from "../api.js";
import { h } from "../dom.js";
import { changeDraft, draftOf, dropDraft } from "../drafts.js";
import { poll, redraw, whileShown } from "../live.js";
import { field, menu, pageHeader, segments } from "../widgets.js";
import { descriptorText } from "../yaml.js";
import { descriptorFields, formPage, nameField, type } from "./form.js";
import { secretRows } from "./secrets.js";
import { submitNew } from "./submission.js";

const defaults = { command: "", description: "", tasks: 1, gpus: 0, cpus: 1, memory: "2Gi", queue: "", runtime: "", secrets: [] };

export function submitView(server) {
  const chosen = draftOf("choice")?.form ?? "command";
  const choose = (form) => {
    changeDraft("choice", { form });
    redraw();
  };
  const label = (id, text) => [id, [text, id !== chosen && draftOf(id) && h("span.count", "draft")]];
  const choice = segments("Form", [label("command", "Command"), label("descriptor", "Descriptor")], chosen, choose);
  const page = chosen === "command" ? commandPage(server, choice) : descriptorPage(server, choice);
  return { title: "New job", content: [pageHeader("New job"), page] };
}

/** A form that has no name of its own yet shows the other's. */
function newForm(id, otherID, text) {
  return {
    id, text, name: draftOf(id)?.name ?? draftOf(otherID)?.name ?? "", visit: whileShown(`form ${id}`),
    secrets: draftOf(id)?.secrets ?? draftOf("command")?.secrets ?? [],
    change: (changes) => changeDraft(id, changes),
    discard: () => dropDraft(id),
  };
}

function commandText(server) {
  const values = { ...defaults, ...draftOf("command") };
  const resource = { gpuNumber: Number(values.gpus), cpuNumber: Number(values.cpus), memoryMB: values.memory };
  const secretNames = values.secrets.map(([name]) => name).filter(Boolean);
  return descriptorText({
    description: values.description || null,
    user: { name: server.user },
    runtime: values.runtime || null,
    platformSpecificParameters: values.queue ? { queue: values.queue } : null,
    secrets: secretNames.length > 0 ? Object.fromEntries(secretNames.map((name) => [name, null])) : null,
    taskRoles: { worker: { taskNumber: Number(values.tasks), taskService: { entryPoint: values.command, resource } } },
  });
}

const fieldOfKey = { taskNumber: "tasks", gpuNumber: "gpus", cpuNumber: "cpus", memoryMB: "memory", entryPoint: "command", queue: "queue" };

function commandPage(server, choice) {
  const form = {
    ...newForm("command", "descriptor", commandText(server)),
    fieldOf: (problem) => fieldOfKey[problem.match(/(\w+): /)?.[1]],
    submit: ({ name, text }) => submitNew(name, text, form.discard),
  };
  const values = { ...defaults, ...draftOf("command") };
  const bind = (name) => ({ name, value: values[name], oninput: (event) => type(form, { [name]: event.target.value }) });
  const amount = (label, name, min) => field(label, h("input", { ...bind(name), type: "number", min, step: 1, required: true }));
  const schema = poll("schema", "v1/descriptor.schema.json", 60_000).data;
  const runtimes = ["", ...(schema?.properties.runtime.enum ?? [])].map((name) => [name, name || "None"]);
  return formPage(form,
    choice,
    nameField(form),
    field("Command", h("textarea.mono", { ...bind("command"), rows: 4, required: true, spellcheck: "false", placeholder: "python train.py" }),
      ["Each task runs it with bash. Save results in ", h("code", "$HEDDLE_OUTPUT_DIR"), "."]),
    h("div.field-row", amount("Tasks", "tasks", 1), amount("GPUs each", "gpus", 0), amount("CPUs each", "cpus", 1),
      field("Memory each", h("input", { ...bind("memory"), required: true }))),
    h("div.field-row",
      field("Queue", h("input", { ...bind("queue"), placeholder: "default" })),
      field("Runtime", menu("Runtime", runtimes, values.runtime, (runtime) => type(form, { runtime })))),
    secretRows(form, (secrets) => type(form, { secrets })),
    field("Description", h("input", { ...bind("description"), placeholder: "Optional", autocomplete: "off" })));
}

/** Until something is typed in it, the descriptor follows the short form. */
function descriptorPage(server, choice) {
  const draft = draftOf("descriptor");
  const submitted = () => {
    const isSameJob = draft?.text === undefined || form.name === draftOf("command")?.name;
    if (isSameJob) dropDraft("command");
    dropDraft("descriptor");
  };
  const form = {
    ...newForm("descriptor", "command", draft?.text ?? commandText(server)),
    submit: ({ name, text }) => submitNew(name, text, submitted),
  };
  const nameFor = async (file, text) => {
    if (form.name && form.name !== draft?.derivedName) return {};
    const name = nameIn(text) || await unusedName(file.name.replace(/\.\w+$/, "").replace(/[^\w.~-]+/g, "-") || "job");
    return { name, derivedName: name };
  };
  return formPage(form, choice, nameField(form), descriptorFields(form, nameFor));
}

/** The descriptor's own `name`. The page has no YAML parser, and needs none for a plain top-level key. */
function nameIn(text) {
  try {
    return String(JSON.parse(text).name ?? "");
  } catch {
    return text.match(/^["']?name["']?[ \t]*:[ \t]+["']?([\w.~-]+)["']?[ \t]*(?:#.*)?$/m)?.[1];
  }
}

const maxNamesTried = 20;

/** Many projects have a job.yaml, so a file's name must not lead to another's job. */
async function unusedName(stem) {
  for (let n = 1; n <= maxNamesTried; n++) {
    const name = n === 1 ? stem : `${stem}-${n}`;
    const isUnused = await getJSON(`${jobPath(name)}/FrameworkStatus`).then(() => false, (error) => error.status === 404);
    if (isUnused) return name;
  }
  return "";
}
