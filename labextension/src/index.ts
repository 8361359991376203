import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, IThemeManager } from '@jupyterlab/apputils';
import { IEditorExtensionRegistry } from '@jupyterlab/codemirror';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker } from '@jupyterlab/notebook';
import { serveCells } from './cells';
import { addCommands } from './commands';
import { highlighting } from './highlight';
import { routeInput } from './input';
import { reportPage } from './page';
import { hideDeadCanvases } from './still';

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'flownb:plugin',
  description: "Highlights %%flow cells and connects flownb's canvas to the notebook.",
  autoStart: true,
  requires: [INotebookTracker, IEditorExtensionRegistry],
  optional: [IThemeManager, ICommandPalette, ILauncher],
  activate: (
    app,
    tracker: INotebookTracker,
    editors: IEditorExtensionRegistry,
    themes: IThemeManager | null,
    palette: ICommandPalette | null,
    launcher: ILauncher | null,
  ) => {
    editors.addExtension(highlighting);
    hideDeadCanvases();
    addCommands(app, tracker, palette, launcher);
    tracker.widgetAdded.connect((_, panel) => {
      serveCells(panel);
      routeInput(panel);
      reportPage(panel, themes);
    });
  },
};

export default plugin;
