import { Observable, type Observer, type Operator, type Subscription } from 'rxjs';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import type { Logger } from '../core/options.ts';

const THREW = 'A subscriber threw, and was unsubscribed';

/**
 * An Observable in which a subscriber's exception ends only that subscription. The exception goes to the subscriber's
 * `error` callback, or else to the log and a process warning. Plain RxJS would rethrow it on a timer, which ends the
 * process. An unhandled failure of the stream itself still does that. Piped Observables behave the same.
 */
export class GuardedObservable<T> extends Observable<T> {
  readonly #logger: Logger;

  /** @internal */
  constructor(logger: Logger, subscribe?: ConstructorParameters<typeof Observable<T>>[0]) {
    super(subscribe);
    this.#logger = logger;
  }

  /** @internal */
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return Object.assign(new GuardedObservable<R>(this.#logger), { source: this, operator });
  }

  /** Subscribes as RxJS does, except that an exception in `next` ends only this subscription. */
  override subscribe(
    observerOrNext?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // Operators and subjects deal with exceptions themselves.
    if (observerOrNext && 'unsubscribe' in observerOrNext) return super.subscribe(observerOrNext as Observer<T>);
    const observer: Partial<Observer<T>> =
      observerOrNext && typeof observerOrNext === 'object'
        ? observerOrNext
        : { next: observerOrNext ?? undefined, error: error ?? undefined, complete: complete ?? undefined };
    const guard = new Observable<T>((subscriber) => {
      const blame = (thrown: unknown): void => {
        if (observer.error && !subscriber.closed) return subscriber.error(thrown);
        this.#logger.error({ error: messageOf(thrown) }, THREW);
        // The logger is silent by default, and a subscriber must not vanish without a trace.
        process.emitWarning(`${THREW}. Give it an error callback to learn why.`, 'AnnalsWarning');
        subscriber.unsubscribe();
      };
      const next = (value: T): void => {
        try {
          const result: unknown = subscriber.closed ? undefined : observer.next?.(value);
          if (result instanceof Promise) result.catch(blame);
        } catch (thrown) {
          blame(thrown);
        }
      };
      return super.subscribe({
        next,
        error: (failure) => (failure instanceof AnnalsError ? subscriber.error(failure) : blame(failure)),
        complete: () => subscriber.complete(),
      });
    });
    return guard.subscribe({ error: observer.error?.bind(observer), complete: observer.complete?.bind(observer) });
  }
}
