/** The canvas's input that cannot wait for the kernel: Stop, the wheel, keys and the focus. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import type { Link } from './link';

const SEARCH = '.flow-search input';
const SEARCH_WAIT_MS = 2500;

const within = (event: Event, selector: string) =>
  event.target instanceof Element ? event.target.closest<HTMLElement>(selector) : null;

/** The button of a canvas under `root` that does `action`, if it is offered now. */
export function findButton(root: Element | null | undefined, action: string): HTMLElement | null {
  return root?.querySelector(`button.flow-${action}:enabled:not(.flow-hidden)`) ?? null;
}

function actionOf(event: KeyboardEvent): string | null {
  if (event.key === 'Escape') return 'close';
  if (within(event, 'input, textarea, select')) return null;
  if (event.key === 'Delete' || event.key === 'Backspace') return 'delete';
  if (!event.ctrlKey && !event.metaKey) return null;
  const key = event.key.toLowerCase();
  if (key === 'y' || (key === 'z' && event.shiftKey)) return 'redo';
  return key === 'z' ? 'undo' : null;
}

/** Saving, and running the cell, work from a canvas. A bare letter must not cut the cell. */
const isForTheNotebook = (event: KeyboardEvent) =>
  event.key === 'Enter'
    ? event.shiftKey || event.ctrlKey || event.metaKey
    : (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === 's';

/** Gives the focus to the palette's search as it opens, with what was typed while it did. */
class Search {
  #early: string[] | null = null;
  #stop = () => {};

  constructor(private readonly link: Link) {}

  expect(canvas: HTMLElement, isSure: boolean): void {
    this.#stop();
    const old = canvas.querySelector(SEARCH);
    this.#early = isSure && !old ? [] : null;
    const observer = new MutationObserver(() => {
      const input = canvas.querySelector<HTMLInputElement>(SEARCH);
      if (!input || input === old) return;
      input.focus({ preventScroll: true });
      if (document.activeElement === input) this.#fill(input, canvas);
    });
    observer.observe(canvas, { childList: true, subtree: true, attributeFilter: ['class'] });
    const timer = setTimeout(() => this.#stop(), SEARCH_WAIT_MS);
    this.#stop = () => {
      observer.disconnect();
      clearTimeout(timer);
      this.#early = null;
    };
  }

  /** True if the key was the search's. */
  take(event: KeyboardEvent, canvas: HTMLElement): boolean {
    const { key } = event;
    if (key === 'Enter' && within(event, SEARCH)) void this.#confirm(canvas);
    else if (!this.#early || event.ctrlKey || event.metaKey) return false;
    else if (key === 'Backspace') this.#early.pop();
    else if (key.length === 1 || key === 'Enter') this.#early.push(key);
    return true;
  }

  #fill(input: HTMLInputElement, canvas: HTMLElement): void {
    const keys = this.#early ?? [];
    this.#stop();
    if (keys.length === 0) return;
    input.value = keys.filter((key) => key !== 'Enter').join('');
    input.dispatchEvent(new Event('input', { bubbles: true }));
    if (keys.includes('Enter')) void this.#confirm(canvas);
  }

  async #confirm(canvas: HTMLElement): Promise<void> {
    await this.link.settled(); // or Enter would overtake the last letters
    findButton(canvas, 'confirm')?.click();
  }
}

export function routeInput({ node }: NotebookPanel, link: Link): void {
  const search = new Search(link);
  link.changed.connect(() => node.classList.toggle('flow-deaf', link.isDeaf));

  node.addEventListener('click', (event) => {
    // A step that blocks hears no click, but it hears an interrupt.
    if (within(event, '.flow-interrupts')) void link.kernel?.interrupt();

    const canvas = within(event, '.flow-live');
    const board = within(event, '.flow-board');
    if (canvas && (board || within(event, '.flow-add'))) search.expect(canvas, !board);
    if (canvas && (board || within(event, 'button'))) {
      // A button may be about to go, and would hand the keys to the notebook.
      canvas.tabIndex = -1;
      const isByKey = event.isTrusted && event.detail === 0;
      if (!isByKey) canvas.focus({ preventScroll: true });
    }
  });
  node.addEventListener(
    'wheel',
    (event) => {
      // Only a zoom is the canvas's. Any other wheel scrolls the notebook.
      const zooms = event.ctrlKey || event.metaKey;
      if (!zooms && within(event, '.flow-board')) event.stopPropagation();
    },
    { capture: true, passive: true },
  );
  node.addEventListener(
    'keydown',
    (event) => {
      const canvas = within(event, '.flow-live');
      if (!canvas) return;
      canvas.toggleAttribute('data-lm-suppress-shortcuts', !isForTheNotebook(event));
      if (isForTheNotebook(event) || event.isComposing) return;
      if (search.take(event, canvas)) return event.preventDefault();
      const action = actionOf(event);
      if (!action) return;
      event.preventDefault();
      findButton(canvas, action)?.click();
    },
    true,
  );
}
