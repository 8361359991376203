/** Colours for the text of a flow, in the editor theme's own token styles. */

import { StreamLanguage, type StringStream } from '@codemirror/language';

export const FLOW_CELL = /^\s*%%flow\b/;
const NAME = /^[\p{L}_][\p{L}\p{N}_]*/u;
const KEYWORDS = /^(?:with|lambda|if|else|for|in|is|and|or|not|True|False|None)$/;
const NUMBER = /^\d[\d_]*(?:\.[\d_]*)?(?:e[+-]?\d+)?/i;

interface IState {
  /** Open brackets: inside them, a new line starts no new step. */
  depth: number;
  /** What ends the string that is being read. */
  quote: string | null;
  /** Whether the line is still naming its step, before any arguments or options. */
  naming: boolean;
}

function readString(stream: StringStream, state: IState, quote: string): string {
  if (stream.match(/^\{\{.*?\}\}/)) return 'meta';
  do {
    if (stream.match(quote)) {
      state.quote = null;
      break;
    }
    if (stream.next() === '\\') stream.next();
  } while (!stream.eol() && !stream.match('{{', false));
  return 'string';
}

function readName(stream: StringStream, state: IState): string {
  const word = stream.current();
  if (KEYWORDS.test(word)) {
    state.naming = false;
    return 'keyword';
  }
  const assigned = stream.match(/^\s*=(?!=)/, false);
  if (!state.naming) return assigned ? 'propertyName' : 'variableName';
  return assigned ? 'variableName' : 'variableName.function.definition';
}

function token(stream: StringStream, state: IState): string | null {
  if (stream.sol()) {
    if (state.quote?.length === 1) state.quote = null;
    if (!state.quote && state.depth === 0) {
      state.naming = true;
      if (stream.match(FLOW_CELL)) return 'meta';
      if (stream.match(/^\s*\.[\p{L}\p{N}_]+(?=\s*:)/u)) return 'propertyName';
    }
  }
  if (state.quote) return readString(stream, state, state.quote);
  if (stream.eatSpace()) return null;
  if (stream.match(/^#.*/)) return 'comment';
  if (stream.match(/^(?:"""|'''|"|')/)) {
    state.quote = stream.current();
    return 'string';
  }
  if (state.depth === 0 && stream.match(/^(?:---+|->)/)) return 'operator';
  if (FLOW_CELL.test(stream.string) && stream.match(/^--[\w-]+/)) {
    state.naming = false;
    return 'propertyName';
  }
  if (stream.match(NUMBER)) return 'number';
  if (stream.match(NAME)) return readName(stream, state);
  if (stream.match(/^[-+*/%<>=!&|^~]+/)) return 'operator';
  if (stream.eat(/[([{]/)) {
    state.depth += 1;
    state.naming = false;
  } else if (stream.eat(/[)\]}]/)) {
    state.depth = Math.max(0, state.depth - 1);
  } else {
    stream.next();
  }
  return null;
}

export const flowLanguage = StreamLanguage.define<IState>({
  name: 'flow',
  startState: () => ({ depth: 0, quote: null, naming: true }),
  token,
  languageData: { commentTokens: { line: '#' } },
});
