/** What the kernel cannot do to a cell by itself: write an edit back, or renew its output. */

import type { CodeCell } from '@jupyterlab/cells';
import type { Notebook } from '@jupyterlab/notebook';
import type { Link } from './link';
import { type IStill, replaceStill } from './still';

interface IEdit {
  cell: string;
  /** What the kernel takes the cell to hold. Any other text was typed since. */
  expected: string;
  text: string;
  /** The cell under which to make it, if there is none with its id. */
  below: string | null;
}

function apply(notebook: Notebook, edit: IEdit): { done: boolean; typed?: string } {
  const indexOf = (id: unknown) => notebook.widgets.findIndex((cell) => cell.model.id === id);
  const shared = notebook.widgets[indexOf(edit.cell)]?.model.sharedModel;
  if (shared) {
    if (shared.getSource() !== edit.expected) return { done: false, typed: shared.getSource() };
    shared.setSource(edit.text);
    return { done: true };
  }
  const above = indexOf(edit.below);
  if (above < 0 || !notebook.model) return { done: false };
  notebook.model.sharedModel.insertCell(above + 1, {
    id: edit.cell,
    cell_type: 'code',
    source: edit.text,
    metadata: { trusted: true },
  });
  return { done: true };
}

export function serveCells(notebook: Notebook, link: Link): void {
  const cellOf = (id: unknown) =>
    notebook.widgets.find(({ model }) => model.id === id) as CodeCell | undefined;

  link.serve('edit', (comm, { content }) => {
    comm.send(apply(notebook, content.data as unknown as IEdit));
  });
  link.serve('still', (comm, { content }) => {
    const still = content.data as unknown as IStill;
    comm.send({ done: replaceStill(cellOf(still.cell), still) });
  });
  link.serve('output', (comm, { content }) => {
    const area = cellOf(content.data.cell)?.outputArea;
    // What the kernel prints or shows while it handles this reply becomes the cell's output.
    const future = comm.send({ done: area !== undefined }, {}, [], area === undefined);
    if (area) area.future = future as typeof area.future;
  });
}
