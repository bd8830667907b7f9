/** DOM and formatting helpers. They insert strings as text nodes, and never as HTML. */

export function getElement<Tag extends keyof HTMLElementTagNameMap = "div">(id: string, tag?: Tag) {
  return document.querySelector(`${tag ?? ""}#${id}`) as HTMLElementTagNameMap[Tag];
}

export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function setText(element: HTMLElement, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export function formatSeconds(value: number): string {
  return `${value.toFixed(1)} s`;
}

export function formatIdentifier(id: string | null): string {
  return id?.replaceAll("_", " ") ?? "";
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const notices = new Map<string, HTMLElement>();

/** Show `text` at the top of the page, in place of the previous notice on `topic`. Without `text`, only remove that. */
export function setNotice(topic: string, text?: string): void {
  notices.get(topic)?.remove();
  if (!text) return;
  const closeButton = createElement("button", { className: "plain", ariaLabel: "Dismiss" }, "×");
  const notice = createElement("p", {}, createElement("span", { className: "grow" }, text), closeButton);
  closeButton.onclick = () => {
    notice.remove();
  };
  notices.set(topic, notice);
  getElement("notices").append(notice);
}
