/** Tells the kernel what it cannot see for itself: the theme, and how wide an output is. */

import type { IThemeManager } from '@jupyterlab/apputils';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';

const USES_FLOW = /^\s*%%?flow\b/m;
export const LIVE_CANVAS = '.flow-live:not(.jupyter-widgets-disconnected)';

export function reportPage(panel: NotebookPanel, themes: IThemeManager | null): void {
  let reported = '';

  function report(cell: Element | null | undefined): void {
    const kernel = panel.sessionContext.session?.kernel;
    if (!kernel?.handleComms || !cell) return;
    const page = {
      dark: document.body.dataset.jpThemeLight === 'false',
      width: cell.querySelector('.jp-InputArea-editor')?.clientWidth ?? 0,
    };
    const news = JSON.stringify(page);
    if (news === reported) return;
    reported = news;
    kernel.createComm('flownb.page').open(page);
  }

  // Sent just ahead of the cell's own request, so the first frame is right, in "Run All" too.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    if (notebook === panel.content && USES_FLOW.test(cell.model.sharedModel.getSource())) {
      reported = '';
      report(cell.node);
      reported = ''; // the kernel may load flownb only in this very cell
    }
  }, panel);
  themes?.themeChanged.connect(() => {
    report(panel.node.querySelector(LIVE_CANVAS)?.closest('.jp-Cell'));
  }, panel);
  panel.node.addEventListener('pointerover', ({ target }) => {
    if (target instanceof Element) report(target.closest(LIVE_CANVAS)?.closest('.jp-Cell'));
  });
}
