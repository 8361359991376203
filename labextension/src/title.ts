/** A long run's progress in the browser's tab. That it has ended stays until the user is back. */

import type { Link } from './link';

let shown = '';
let hasEnded = false;

function show(text: string): void {
  const bare = document.title.startsWith(shown) ? document.title.slice(shown.length) : null;
  shown = text && `${text} · `;
  document.title = shown + (bare ?? document.title);
}

function acknowledge(): void {
  if (hasEnded) show('');
  hasEnded = false;
}

export function showTitles(link: Link): void {
  let own = '';
  link.serve('title', (_, { content }) => {
    hasEnded = Boolean(content.data.ended);
    show(String(content.data.text));
    own = shown;
  });
  link.reset.connect(() => own === shown && show(''));
  for (const type of ['pointerdown', 'keydown']) window.addEventListener(type, acknowledge, true);
}
