// A model's text. It can have no HTML, and loads nothing.

import MarkdownIt from "markdown-it";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

// An image's address could carry a secret away without a click, so it becomes a link.
const parser = new MarkdownIt({ html: false, linkify: false }).disable("image");
parser.validateLink = (url) => /^https?:\/\//i.test(url);
parser.renderer.rules["link_open"] = (tokens, index) => {
  const address = parser.utils.escapeHtml(String(tokens[index]?.attrGet("href")));
  return `<a href="${address}" title="${address}" target="_blank" rel="noreferrer">`;
};
// The content policy refuses the inline style that aligns a cell.
parser.renderer.rules["th_open"] = () => "<th>";
parser.renderer.rules["td_open"] = () => "<td>";

export function Markdown({ text }: { text: string }): VNode {
  const html = useMemo(() => parser.render(text), [text]);
  return <div class="markdown" dangerouslySetInnerHTML={{ __html: html }} />;
}
