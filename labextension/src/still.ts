/** A canvas whose kernel is gone leaves a widget error above its saved picture. This hides it. */

import { LIVE_CANVAS } from './page';

const OUTPUT = '.jp-OutputArea-child';
// The start of the text chunk that flownb/notebook/still.py puts in each PNG, in base64.
const STILL = 'img[src*="AAAAEHRFWHRmbG93bmIA"]';

export function hideDeadCanvases(): void {
  const style = document.head.appendChild(document.createElement('style'));
  const dead = `${OUTPUT}:not(:has(${LIVE_CANVAS}))`;
  style.textContent = `${dead}:has(+ ${OUTPUT} ${STILL}) {display: none}`;
}
