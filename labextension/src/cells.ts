/** What the kernel cannot do to a cell by itself: write an edit back, or renew its output. */

import type { CodeCell } from '@jupyterlab/cells';
import type { Notebook, NotebookPanel } from '@jupyterlab/notebook';
import { type IStill, replaceStill } from './still';

interface IEdit {
  cell: string;
  /** The texts that the kernel knows the cell may hold. Any other was typed by the user. */
  expected: string[];
  text: string;
  /** Set for a flow with no cell of its own: the id of one to make, below `cell`. */
  create: string | null;
}

function apply(notebook: Notebook, edit: IEdit): boolean {
  const indexOf = (id: string) => notebook.widgets.findIndex((cell) => cell.model.id === id);
  const shared = notebook.widgets[indexOf(edit.create ?? edit.cell)]?.model.sharedModel;
  if (shared) {
    if (!edit.expected.includes(shared.getSource())) return false;
    shared.setSource(edit.text);
    return true;
  }
  const above = indexOf(edit.cell);
  if (edit.create === null || above < 0 || !notebook.model) return false;
  notebook.model.sharedModel.insertCell(above + 1, {
    id: edit.create,
    cell_type: 'code',
    source: edit.text,
    metadata: { trusted: true },
  });
  return true;
}

export function serveCells(panel: NotebookPanel): void {
  const cellOf = (id: unknown) =>
    panel.content.widgets.find(({ model }) => model.id === id) as CodeCell | undefined;

  panel.sessionContext.kernelChanged.connect((_, { newValue: kernel }) => {
    kernel?.registerCommTarget('flownb.edit', (comm, { content }) => {
      comm.send({ done: apply(panel.content, content.data as unknown as IEdit) });
    });
    kernel?.registerCommTarget('flownb.still', (comm, { content }) => {
      const still = content.data as unknown as IStill;
      comm.send({ done: replaceStill(cellOf(still.cell), still) });
    });
    kernel?.registerCommTarget('flownb.output', (comm, { content }) => {
      const area = cellOf(content.data.cell)?.outputArea;
      // What the kernel prints or shows while it handles this reply becomes the cell's output.
      const future = comm.send({ done: area !== undefined }, {}, [], area === undefined);
      if (area) area.future = future as typeof area.future;
    });
  });
}
