/** Tells the kernel what it cannot see for itself: the theme, the room, and the flows' cells. */

import type { IThemeManager } from '@jupyterlab/apputils';
import type { Cell, ICodeCellModel } from '@jupyterlab/cells';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Link } from './link';

export const USES_FLOW = /^\s*%%?flow\b/m;
export const DEAD = 'jupyter-widgets-disconnected';
export const LIVE_CANVAS = `.flow-live:not(.${DEAD})`;
const WIDGET = 'application/vnd.jupyter.widget-view+json';
const EVERY_MS = 250;

const textOf = (cell: Cell) => cell.model.sharedModel.getSource();
const usesFlownb = (cell: Cell) => USES_FLOW.test(textOf(cell)) || /\bflownb\b/.test(textOf(cell));

function widgetsOf(cell: Cell): string[] {
  const { outputs } = cell.model as Partial<ICodeCellModel>;
  const shown = Array.from({ length: outputs?.length ?? 0 }, (_, at) => outputs?.get(at).data);
  return shown.flatMap((data) => (data?.[WIDGET] as { model_id?: string })?.model_id ?? []);
}

function describe({ content }: NotebookPanel, link: Link) {
  const texts: Record<string, string> = {};
  const canvases: Record<string, string[]> = {};
  let width = 0;
  for (const cell of content.widgets) {
    const widgets = widgetsOf(cell).filter((id) => id.startsWith('flownb-'));
    if (widgets.length > 0) canvases[cell.model.id] = widgets;
    if (widgets.length > 0 || USES_FLOW.test(textOf(cell))) texts[cell.model.id] = textOf(cell);
    if (cell.model.type === 'code') {
      width ||= cell.node.querySelector('.jp-InputArea-editor')?.clientWidth ?? 0;
    }
  }
  const dark = document.body.dataset.jpThemeLight === 'false';
  const height = content.node.clientHeight;
  return { dark, width, height, subshell: link.hearsWhileBusy, texts, canvases };
}

export function reportPage(panel: NotebookPanel, link: Link, themes: IThemeManager | null): void {
  const notebook = panel.content;
  const added = new Set<string>();
  let known = new Set<string>();
  let room = { width: 0, height: 800 };
  let reported = '';
  let isDue = false;

  function report(first = false): void {
    const present = new Set(notebook.widgets.map((cell) => cell.model.id));
    const removed = [...known].filter((id) => !present.has(id));
    const page = describe(panel, link);
    // A notebook behind another tab has no size.
    if (page.width > 0) room = { width: page.width, height: page.height };
    const news = { ...page, ...room, removed, added: [...added], first };
    known = present;
    added.clear();
    if (link.hasFlownb && JSON.stringify(news) === reported) return;
    reported = JSON.stringify(news);
    void link.ask('page', news);
  }

  function soon(): void {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      if (link.hasFlownb && !panel.isDisposed) report();
    }, EVERY_MS);
  }

  // Sent just ahead of the cell's own request, so the first frame is right, in "Run All" too.
  for (const signal of [NotebookActions.executionScheduled, NotebookActions.executed]) {
    signal.connect((_, { notebook: where, cell }) => {
      if (where === notebook && usesFlownb(cell)) report();
    }, panel);
  }
  // And ahead of whatever is done on a canvas.
  for (const type of ['pointerover', 'pointerdown', 'click', 'keydown']) {
    const before = ({ target }: Event) => {
      if (target instanceof Element && target.closest(LIVE_CANVAS)) report();
    };
    panel.node.addEventListener(type, before, true);
  }
  themes?.themeChanged.connect(soon, panel);
  const sizes = new ResizeObserver(soon);
  sizes.observe(notebook.node);
  panel.disposed.connect(() => sizes.disconnect());

  void Promise.all([panel.context.ready, panel.sessionContext.ready]).then(async () => {
    panel.model?.contentChanged.connect(soon, panel);
    panel.model?.cells.changed.connect((_, { newValues }) => {
      for (const cell of newValues) if (cell) added.add(cell.id);
    }, panel);
    if (!notebook.widgets.some(usesFlownb)) return;
    await link.open();
    if (!panel.isDisposed) report(true);
  });
}
