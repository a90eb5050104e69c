/** A claim keeps other callers from acting on the state that one run is acting on. */
import { setTimeout as sleep } from "node:timers/promises";
import { ConflictError, OutcomeUnknownError, UnimplementedError } from "../errors.js";
import type { Connection } from "../transport/connection.js";
import { warnOnce } from "../warnings.js";

/** The server keeps a claim for 8 seconds, so it outlives two renewals that fail. */
const RENEWAL_MS = 2_000;
/** A run that stops at a breakpoint releases its claim just after it has returned, so a refused claim is tried again. */
const RETRY_PAUSES_MS = [50, 200];

export interface Claimant {
  threadId: string;
  writerId: string;
  /** The revision that the claimant has loaded. */
  revision: number;
  /** This is called if the claim has passed to another. Without it, the claim is not renewed. */
  onLost?(error: ConflictError): void;
}

export interface Claim {
  /** It never rejects, and can be called again. */
  release(): Promise<void>;
}

export class Claims {
  readonly #held = new Set<Claim>();

  constructor(private readonly connection: Connection) {}

  /** Returns undefined if the server has no claims. */
  async acquire(claimant: Claimant): Promise<Claim | undefined> {
    try {
      await this.#ask(claimant);
    } catch (error) {
      if (error instanceof OutcomeUnknownError) await this.#release(claimant);
      if (!(error instanceof UnimplementedError)) throw error;
      warnOnce(
        "claims",
        "This server has no claims, so two callers who resume one state with expect can both run its node. " +
          "Upgrade the server to checkpointd 0.2 or later.",
      );
      return undefined;
    }
    let released: Promise<void> | undefined;
    const renew = () => void this.#renew(claimant, () => released !== undefined);
    const renewals = claimant.onLost && setInterval(renew, RENEWAL_MS).unref();
    const claim: Claim = {
      release: () => {
        clearInterval(renewals);
        released ??= this.#release(claimant).then(() => void this.#held.delete(claim));
        return released;
      },
    };
    this.#held.add(claim);
    return claim;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#held].map((claim) => claim.release()));
  }

  async #ask({ threadId, writerId, revision }: Claimant): Promise<void> {
    for (const pause of [...RETRY_PAUSES_MS, undefined]) {
      try {
        await this.connection.call("acquireClaim", { threadId, writerId, expectedRevision: BigInt(revision) });
        return;
      } catch (error) {
        if (!pause || !(error instanceof ConflictError) || error.revision !== revision) throw error;
        await sleep(pause);
      }
    }
  }

  async #renew({ threadId, writerId, onLost }: Claimant, isReleased: () => boolean): Promise<void> {
    try {
      await this.connection.call("acquireClaim", { threadId, writerId, renew: true }, 2 * RENEWAL_MS);
    } catch (error) {
      // Any other failure is left to the next renewal. A renewal that crosses the release is refused, and is no loss.
      if (error instanceof ConflictError && !isReleased()) onLost?.(error);
    }
  }

  /** A claim that cannot be released runs out, so a failure here must not hide the run's own outcome. */
  async #release({ threadId, writerId }: Claimant): Promise<void> {
    await this.connection.call("releaseClaim", { threadId, writerId }, RENEWAL_MS).catch(() => {});
  }
}
