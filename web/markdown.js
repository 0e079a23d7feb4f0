// The Markdown that models write, as DOM nodes. Markup stays text, and no picture is fetched.
import { copy, element } from "./dom.js";

// Deeper nesting stays text. So does a span that is longer than these patterns look.
const MAX_DEPTH = 8;
const FENCE = /^ {0,3}(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[-|: ]+$/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]#|~>])/,
    /(?<ticks>`{1,3})(?<code>[^`][^]{0,2000}?)\k<ticks>/,
    /!?\[(?<label>[^[\]]{1,500})\]\((?<href>https?:\/\/(?:[^\s()]|\([^\s()]*\)){1,2000})\)/,
    /\*\*(?<strong>\S[^]{0,2000}?)(?<!\s)\*\*(?!\*)/,
    /~~(?<del>\S[^]{0,2000}?)(?<!\s)~~/,
    // Neither 2*3*4 nor a_snake_case is emphasis.
    /(?<![\w*])(?<sign>[*_])(?<em>[^\s*_][^]{0,2000}?)(?<![\s*_])\k<sign>(?![\w*])/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

function span({ escaped, code, label, href, strong, del, em }, depth) {
  if (escaped) return escaped;
  if (code) return element("code", {}, code);
  if (href) return element("a", { href, title: href, target: "_blank", rel: "noreferrer" }, label);
  return element(strong ? "strong" : del ? "del" : "em", {}, inline(strong ?? del ?? em, depth + 1));
}

function inline(text, depth = 0) {
  const nodes = new DocumentFragment();
  let done = 0;
  for (const match of depth < MAX_DEPTH ? text.matchAll(INLINE) : []) {
    nodes.append(text.slice(done, match.index), span(match.groups, depth));
    done = match.index + match[0].length;
  }
  nodes.append(text.slice(done));
  return nodes;
}

function takeWhile(lines, fits) {
  const taken = [];
  while (lines.length > 0 && fits(lines.at(-1))) taken.push(lines.pop());
  return taken;
}

function codeBlock(lines) {
  const [, fence, language] = FENCE.exec(lines.pop());
  const closes = (line) => line.trim().startsWith(fence) && /^[`~]+$/.test(line.trim());
  const text = takeWhile(lines, (line) => !closes(line)).join("\n");
  lines.pop();
  const button = element("button", { class: "quiet small", "aria-label": "Copy the code" }, "Copy");
  button.onclick = () => copy(text);
  const code = element("pre", { dir: "ltr", tabindex: 0 }, element("code", {}, text));
  return element("figure", {}, element("figcaption", {}, language.trim(), button), code);
}

function list(lines, depth) {
  const start = ITEM.exec(lines.at(-1))[2];
  const made = start ? element("ol", { start }) : element("ul");
  for (let match; (match = ITEM.exec(lines.at(-1) ?? "")) && !match[2] === !start; ) {
    const first = lines.pop().slice(match[0].length);
    const indent = (line) => line.search(/\S/);
    const rest = takeWhile(lines, (line) => indent(line) < 0 || indent(line) >= match[1].length + 2);
    const inner = rest.map((line) => line.slice(Math.max(0, Math.min(indent(line), match[0].length))));
    made.append(element("li", {}, blocks([first, ...inner], depth + 1)));
  }
  return made;
}

function table(lines) {
  const row = (tag, line) => {
    const cells = line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
    return element("tr", {}, ...cells.map((cell) => element(tag, {}, inline(cell.trim()))));
  };
  const made = element("table", {}, row("th", lines.pop()));
  lines.pop();
  for (const line of takeWhile(lines, (line) => line.includes("|"))) made.append(row("td", line));
  return element("div", { class: "table" }, made);
}

// Takes the next block from `lines`, which are in reverse. Null if a paragraph comes next.
function block(lines, depth) {
  const line = lines.at(-1);
  if (depth >= MAX_DEPTH) return null;
  if (FENCE.test(line)) return codeBlock(lines);
  if (RULE.test(line)) return lines.pop() && element("hr");
  if (HEADING.test(line)) {
    const [, signs, text] = HEADING.exec(lines.pop());
    return element(`h${Math.min(6, signs.length + 1)}`, {}, inline(text));
  }
  if (QUOTE.test(line)) {
    const quoted = takeWhile(lines, (each) => QUOTE.test(each)).map((each) => each.replace(QUOTE, ""));
    return element("blockquote", {}, blocks(quoted, depth + 1));
  }
  if (ITEM.test(line)) return list(lines, depth);
  return line.includes("|") && TABLE_RULE.test(lines.at(-2) ?? "") ? table(lines) : null;
}

function blocks(given, depth) {
  const lines = given.toReversed();
  const nodes = new DocumentFragment();
  const paragraph = [];
  const endParagraph = () => {
    if (paragraph.length > 0) nodes.append(element("p", {}, inline(paragraph.splice(0).join("\n"))));
  };
  while (lines.length > 0) {
    const made = block(lines, depth);
    const line = made ? "" : lines.pop();
    if (line.trim()) paragraph.push(line);
    else endParagraph();
    if (made) nodes.append(made);
  }
  endParagraph();
  return nodes;
}

export const markdown = (text) => blocks(text.split(/\r?\n/), 0);
