import type { Emitter } from 'liquidjs';

/** The result of an output tag, which an `EscapingEmitter` tells apart from the template's literal text. */
export class PrintedValue {
  readonly text: string;
  /** True if the template's last filter was `url_encode`. */
  readonly isUrlEncoded: boolean;

  constructor(text: string, isUrlEncoded: boolean) {
    this.text = text;
    this.isUrlEncoded = isUrlEncoded;
  }

  /** For `capture`, which has its own emitter. */
  toString(): string {
    return this.text;
  }
}

/** Returns the text to print for `value`. `isAtStart` is true if only whitespace precedes it. */
export type ValueEscaper = (value: PrintedValue, isAtStart: boolean) => string;

export class EscapingEmitter implements Emitter {
  buffer = '';
  // Tracked, because searching `buffer` for each value would copy it each time.
  #isBlank = true;
  readonly #escapeValue: ValueEscaper;

  constructor(escapeValue: ValueEscaper) {
    this.#escapeValue = escapeValue;
  }

  write(output: unknown): void {
    const text = output instanceof PrintedValue ? this.#escapeValue(output, this.#isBlank) : String(output ?? '');
    this.#isBlank &&= text.trim() === '';
    this.buffer += text;
  }
}
