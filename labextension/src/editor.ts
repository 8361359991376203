/** What a flow's cell has while it is typed: highlighting, indenting, and its slips underlined. */

import { indentService } from '@codemirror/language';
import { type Diagnostic, linter } from '@codemirror/lint';
import { Compartment, EditorState, type Extension, Prec, StateEffect } from '@codemirror/state';
import { EditorView, type ViewUpdate } from '@codemirror/view';
import type { CodeEditor } from '@jupyterlab/codeeditor';
import {
  type CodeMirrorEditor,
  EditorExtensionRegistry,
  type IEditorExtensionFactory,
} from '@jupyterlab/codemirror';
import { NotebookActions } from '@jupyterlab/notebook';
import { FLOW_CELL, flowLanguage } from './highlight';
import type { Link } from './link';
import { USES_FLOW } from './page';

const HEAD = 400; // characters in which a flow's first line is looked for
const PAUSE_MS = 400;

interface ISlip {
  line: number;
  column: number; // in code points
  end_column: number;
  message: string;
  is_warning: boolean;
}

const indenting = indentService.of((context, position) => {
  const above = context.lineAt(Math.max(0, position - Number(!context.simulatedBreak)), -1);
  const opensABlock = /^[^#]*:\s*(#.*)?$|:\s*$/.test(above.text) && !/^\s*#/.test(above.text);
  return context.lineIndent(above.from, -1) + (opensABlock ? context.unit : 0);
});

const namesHaveChanged = StateEffect.define<null>();

function underlining(link: () => Link | undefined): Extension {
  async function slipsIn({ state: { doc } }: EditorView): Promise<Diagnostic[]> {
    const kernel = link();
    const slips = kernel?.hasFlownb && (await kernel.ask<ISlip[]>('check', { text: `${doc}` }));
    return (slips || []).map((slip) => {
      const { from, text } = doc.line(Math.min(slip.line, doc.lines));
      const at = (column: number) => from + [...text].slice(0, column).join('').length;
      const severity = slip.is_warning ? 'warning' : 'error';
      return { from: at(slip.column), to: at(slip.end_column), severity, message: slip.message };
    });
  }
  const needsRefresh = ({ transactions }: ViewUpdate) =>
    transactions.some(({ effects }) => effects.some((effect) => effect.is(namesHaveChanged)));
  const looks = EditorView.baseTheme({
    '.cm-diagnostic': {
      maxWidth: '80ch',
      color: 'var(--jp-ui-font-color1)',
      background: 'var(--jp-layout-color1)',
      fontFamily: 'var(--jp-code-font-family)',
      fontSize: '12px',
    },
  });
  return [linter(slipsIn, { delay: PAUSE_MS, needsRefresh }), looks];
}

/** Has `extension` only while the text's head matches, as `%%flow` is typed or deleted. */
function whileItHas(head: RegExp, extension: Extension, text: string): Extension {
  const slot = new Compartment();
  const wantedFor = (text: string) => (head.test(text) ? extension : []);
  const follow = EditorState.transactionExtender.of((change) => {
    const wanted = wantedFor(change.newDoc.sliceString(0, HEAD));
    const unchanged = (wanted === extension) === (slot.get(change.startState) === extension);
    return unchanged ? null : { effects: slot.reconfigure(wanted) };
  });
  return [slot.of(wantedFor(text.slice(0, HEAD))), follow];
}

export function flowEditing(
  linkOf: (model: CodeEditor.IModel) => Link | undefined,
): IEditorExtensionFactory {
  NotebookActions.executed.connect(async (_, { notebook, cell }) => {
    await linkOf(cell.model)?.settled();
    for (const { editor, model } of notebook.widgets) {
      if (!USES_FLOW.test(model.sharedModel.getSource())) continue;
      (editor as CodeMirrorEditor | null)?.editor.dispatch({ effects: namesHaveChanged.of(null) });
    }
  });
  return {
    name: 'flownb:editing',
    factory: ({ model }) => {
      const text = model.sharedModel.getSource();
      const slips = underlining(() => linkOf(model));
      return EditorExtensionRegistry.createImmutableExtension([
        Prec.highest(whileItHas(FLOW_CELL, [flowLanguage, indenting], text)),
        whileItHas(USES_FLOW, slips, text),
      ]);
    },
  };
}
