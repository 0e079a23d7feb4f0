// The Transcribe view's settings, as far as the chosen model has them.
import { $, element } from "./dom.js";
import { remembered, rememberForm } from "./store.js";

const STORED_AS = "settings.transcribe";
const form = $("#speech-settings");
const { language, translate, names, channels } = form.elements;
const displayNames = new Intl.DisplayNames("en", { type: "language" });

export function languageName(code) {
  try {
    return displayNames.of(code);
  } catch {
    return code;
  }
}

rememberForm(form, STORED_AS);

export function offerSettings(model) {
  if (!model) return;
  const codes = [...new Set(model.languages.map((tag) => tag.split("-")[0]))];
  const options = codes.map((code) => element("option", { value: code }, languageName(code)));
  options.sort((a, b) => a.text.localeCompare(b.text));
  const own = codes.length > 1 ? "Detect" : (options.pop()?.text ?? "The model’s");
  language.replaceChildren(element("option", { value: "" }, own), ...options);
  language.value = remembered(STORED_AS)?.language;
  if (language.selectedIndex < 0) language.value = "";
  translate.closest("label").hidden = !model.translates;
}

export function parametersFor(model, { isFile }) {
  const keywords = names.value.split(/[,\n]/).map((name) => name.trim()).filter(Boolean);
  return {
    segments: true,
    language: language.value || null,
    task: model.translates && translate.checked ? "translate" : null,
    keywords: keywords.length > 0 ? keywords : null,
    separate_channels: (isFile && channels.checked) || null,
  };
}
