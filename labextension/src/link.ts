/** A notebook's line to flownb in its kernel, which stays open while a cell runs. */

import type { ISessionContext } from '@jupyterlab/apputils';
import { type Kernel, KernelMessage } from '@jupyterlab/services';
import { type JSONObject, UUID } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

// How flownb/canvas/private.py starts the ids of its comms.
const OWN = 'flownb-';
const FOR_THE_MAIN_SHELL = 'flownb-main-';
/** Stands for whatever the kernel was doing when the page was loaded. */
const UNKNOWN = 'unknown';

type Header = Partial<KernelMessage.IHeader>;
type Target = Parameters<Kernel.IKernelConnection['registerCommTarget']>[1];

/**
 * Our comms' messages go to the main shell while it is free, so that they keep their order with
 * the cells. While it is busy they go to a subshell.
 */
export class Link {
  /** The kernel is another one, or has been restarted or shut down. */
  readonly reset = new Signal<this, void>(this);
  /** `isDeaf` or `hearsWhileBusy` may have changed. */
  readonly changed = new Signal<this, void>(this);
  hasFlownb = false;
  #subshell: string | null = null;
  #hasAskedForSubshell = false;
  #requests = new Set<string>(); // those that keep the main shell busy
  #latest: Promise<unknown> = Promise.resolve();
  #targets = new Map<string, Target>();

  constructor(private readonly context: ISessionContext) {
    context.kernelChanged.connect(() => this.#connect());
    context.statusChanged.connect((_, status) => {
      if (/restarting|dead/.test(status)) this.#forget();
    });
    window.addEventListener('pagehide', this.#dropSubshell);
    context.disposed.connect(() => window.removeEventListener('pagehide', this.#dropSubshell));
    this.#connect();
  }

  get kernel(): Kernel.IKernelConnection | null {
    const kernel = this.context.session?.kernel;
    return kernel?.handleComms && kernel.status !== 'dead' ? kernel : null;
  }

  get hearsWhileBusy(): boolean {
    return this.#subshell !== null || Boolean(this.kernel?.supportsSubshells);
  }

  get isDeaf(): boolean {
    return this.#requests.size > 0 && !this.hearsWhileBusy;
  }

  /** Answers the kernel's comms of that kind. */
  serve(kind: string, target: Target): void {
    this.#targets.set(`flownb.${kind}`, target);
    this.kernel?.registerCommTarget(`flownb.${kind}`, target);
  }

  /** The kernel's reply, or undefined if it has not loaded flownb. */
  ask<Reply>(kind: string, question: JSONObject): Promise<Reply | undefined> {
    const { kernel } = this;
    if (!kernel) return Promise.resolve(undefined);
    this.#askForSubshell(kernel);
    const comm = kernel.createComm(`flownb.${kind}`, OWN + UUID.uuid4());
    return new Promise((resolve) => {
      comm.onClose = ({ content: { data } }) => {
        this.hasFlownb = data !== undefined && 'reply' in data;
        resolve(data?.reply as Reply | undefined);
      };
      comm.open(question);
    });
  }

  /** Waits until the kernel has taken all that widgets had to say. They hold some of it back. */
  async settled(): Promise<void> {
    for (let seen: unknown; seen !== this.#latest; ) {
      seen = this.#latest;
      await seen;
      await new Promise((resolve) => setTimeout(resolve));
    }
  }

  #connect(): void {
    this.#forget();
    const { kernel } = this;
    if (!kernel) return;
    this.#requests.add(UNKNOWN);
    void kernel.info.then(() => this.#note(UNKNOWN, false));
    for (const [name, target] of this.#targets) kernel.registerCommTarget(name, target);
    kernel.anyMessage.connect((_, { msg }) => this.#watch(msg));

    const send = kernel.sendShellMessage.bind(kernel);
    kernel.sendShellMessage = (message, ...rest) => {
      const isOwn = this.#route(message);
      const future = send(message, ...rest);
      if (isOwn) this.#latest = future.done.catch(() => null);
      return future;
    };
  }

  #route({ header, content }: KernelMessage.IShellMessage): boolean {
    const id = 'comm_id' in content ? String(content.comm_id) : '';
    if (id.startsWith(OWN)) {
      const isDiverted = this.#requests.size > 0 && !id.startsWith(FOR_THE_MAIN_SHELL);
      header.subshell_id = (isDiverted && this.#subshell) || undefined;
    }
    if (id.startsWith(FOR_THE_MAIN_SHELL) || isCell(header)) this.#note(header.msg_id, true);
    return id.startsWith(OWN) && !id.startsWith(FOR_THE_MAIN_SHELL);
  }

  #watch(message: KernelMessage.IMessage): void {
    if (!KernelMessage.isStatusMsg(message)) return;
    const parent: Header = message.parent_header;
    const isBusy = message.content.execution_state === 'busy';
    const isOfASubshell = parent.subshell_id && parent.subshell_id === this.#subshell;
    if (isOfASubshell || parent.msg_type?.endsWith('_subshell_request')) {
      // JupyterLab would call the kernel idle after each click. It ignores this type's status.
      parent.msg_type = 'comm_info_request';
    } else if (parent.msg_id && (!isBusy || isCell(parent))) {
      this.#note(parent.msg_id, isBusy);
    }
  }

  #note(request: string, isOpen: boolean): void {
    if (this.#requests.has(request) === isOpen) return;
    if (isOpen) this.#requests.add(request);
    else this.#requests.delete(request);
    this.changed.emit();
  }

  /** A kernel that has been busy since the page was loaded has yet to say if it has subshells. */
  #askForSubshell(kernel: Kernel.IKernelConnection): void {
    if (this.#hasAskedForSubshell) return;
    if (!kernel.supportsSubshells && !this.#requests.has(UNKNOWN)) return;
    this.#hasAskedForSubshell = true;
    const request = KernelMessage.createMessage<KernelMessage.ICreateSubshellRequestMsg>({
      msgType: 'create_subshell_request',
      channel: 'control',
      session: kernel.clientId,
      content: {},
    });
    const future = kernel.sendControlMessage(request, true);
    future.onReply = ({ content }) => {
      this.#subshell = (content as { subshell_id?: string }).subshell_id ?? null;
      this.changed.emit();
    };
  }

  /** Waits until a question would be heard now, if it can be. */
  async open(): Promise<void> {
    const { kernel } = this;
    if (kernel) this.#askForSubshell(kernel);
    while (kernel === this.kernel && this.#requests.size > 0 && this.#subshell === null) {
      await new Promise((resolve) => {
        const once = () => resolve(this.changed.disconnect(once));
        this.changed.connect(once);
      });
    }
  }

  #dropSubshell = (): void => {
    const { kernel } = this;
    if (this.#subshell && kernel?.supportsSubshells) {
      kernel.requestDeleteSubshell({ subshell_id: this.#subshell });
    }
    this.#subshell = null;
    this.#hasAskedForSubshell = false;
  };

  #forget(): void {
    this.#subshell = null;
    this.#hasAskedForSubshell = this.hasFlownb = false;
    this.#requests.clear();
    this.#latest = Promise.resolve();
    this.reset.emit();
    this.changed.emit();
  }
}

const isCell = (header: Header) => header.msg_type === 'execute_request' && !header.subshell_id;
