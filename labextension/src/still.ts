/** The picture that is saved under each canvas. */

import type { CodeCell } from '@jupyterlab/cells';
import type { Notebook } from '@jupyterlab/notebook';
import type { Link } from './link';
import { DEAD, LIVE_CANVAS } from './page';

const OUTPUT = '.jp-OutputArea-child';
// The start of the text chunk that flownb/notebook/still.py puts in each PNG, in base64.
const STILL = 'img[src*="AAAAEHRFWHRmbG93bmIA"]';

export interface IStill {
  cell: string;
  /** What the base64 of each of this canvas's pictures holds. */
  mark: string;
  data: Record<string, string>;
  metadata: Record<string, { width: number }>;
}

export function replaceStill(cell: CodeCell | undefined, still: IStill): boolean {
  const outputs = cell?.model.outputs;
  for (let index = 0; outputs && index < outputs.length; index++) {
    if (String(outputs.get(index).data['image/png']).includes(still.mark)) {
      outputs.set(index, {
        output_type: 'display_data',
        data: still.data,
        metadata: still.metadata,
      });
      return true;
    }
  }
  return false;
}

/** A canvas whose kernel is gone leaves a widget error above its picture. */
export function hideDeadCanvases(): void {
  const style = document.head.appendChild(document.createElement('style'));
  const dead = `${OUTPUT}:not(:has(${LIVE_CANVAS}))`;
  style.textContent = `${dead}:has(+ ${OUTPUT} ${STILL}) {display: none}`;
}

/** ipywidgets does so at a restart, but not when the kernel is shut down or changed. */
export function markDeadCanvases(notebook: Notebook, link: Link): void {
  link.reset.connect(() => {
    for (const { node } of notebook.isDisposed ? [] : notebook.widgets) {
      for (const canvas of Array.from(node.querySelectorAll(LIVE_CANVAS))) {
        canvas.classList.add(DEAD);
      }
    }
  });
}
