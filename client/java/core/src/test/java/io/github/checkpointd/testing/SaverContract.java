package io.github.checkpointd.testing;

import org.junit.jupiter.api.Nested;

/** Everything that the saver of a JVM runtime must do. */
public abstract class SaverContract<C> {
  protected abstract Graphs<C> graphs();

  @Nested
  class Crashes extends CrashContract<C> {
    Crashes() {
      super(graphs());
    }
  }

  @Nested
  class Histories extends HistoryContract<C> {
    Histories() {
      super(graphs());
    }
  }

  @Nested
  class Races extends RaceContract<C> {
    Races() {
      super(graphs());
    }
  }

  @Nested
  class ForeignValues extends ForeignContract<C> {
    ForeignValues() {
      super(graphs());
    }
  }

  @Nested
  class Approvals extends ExpectContract<C> {
    Approvals() {
      super(graphs());
    }
  }

  @Nested
  class Steering extends SteeringContract<C> {
    Steering() {
      super(graphs());
    }
  }

  @Nested
  class Stops extends StopContract<C> {
    Stops() {
      super(graphs());
    }
  }

  @Nested
  class AsOnTheStockSaver extends StockContract<C> {
    AsOnTheStockSaver() {
      super(graphs());
    }
  }
}
