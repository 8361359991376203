import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, IThemeManager } from '@jupyterlab/apputils';
import { IEditorExtensionRegistry } from '@jupyterlab/codemirror';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker, type NotebookPanel } from '@jupyterlab/notebook';
import { serveCells } from './cells';
import { addCommands } from './commands';
import { flowEditing } from './editor';
import { routeInput } from './input';
import { Link } from './link';
import { reportPage } from './page';
import { hideDeadCanvases, markDeadCanvases } from './still';
import { showTitles } from './title';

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
    const links = new WeakMap<NotebookPanel, Link>();
    editors.addExtension(
      flowEditing((model) => {
        const panel = tracker.find(({ content }) => content.widgets.some((c) => c.model === model));
        return panel && links.get(panel);
      }),
    );
    hideDeadCanvases();
    addCommands(app, tracker, palette, launcher);
    tracker.widgetAdded.connect((_, panel) => {
      const link = new Link(panel.sessionContext);
      links.set(panel, link);
      serveCells(panel.content, link);
      routeInput(panel, link);
      reportPage(panel, link, themes);
      markDeadCanvases(panel.content, link);
      showTitles(link);
    });
  },
};

export default plugin;
