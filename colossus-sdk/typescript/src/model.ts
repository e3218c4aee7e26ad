import { ColossusError } from "./errors.js";
import type * as inputs from "./generated/inputs.js";
import { snakeFields, type CamelFields } from "./names.js";

/** An `apiKey` goes to the sidecar on its pipe, and is not stored. */
export type ModelOptions = CamelFields<Omit<inputs.ModelChoice, "model" | "preset">>;

/** A model, and the way to reach it. */
export class Model {
  // It is private, so that logging a model shows no key.
  readonly #choice: object;

  private constructor(choice: object) {
    this.#choice = choice;
  }

  /** A model of a known provider, such as `openai`, with the key in its usual variable. */
  static preset(preset: string, model: string, options: ModelOptions = {}): Model {
    return new Model({ ...snakeFields(options), preset, model });
  }

  /** A model of any server that speaks Chat Completions. The address includes its `/v1`. */
  static openaiCompatible(baseUrl: string, model: string, options: ModelOptions = {}): Model {
    return new Model({ ...snakeFields(options), base_url: baseUrl, model });
  }

  /** @internal */
  static choiceOf(model: Model): object {
    if (model instanceof Model) return model.#choice;
    const message = "a model was not made by Model.preset or Model.openaiCompatible";
    throw new ColossusError("invalid_input", message, "use one, or script a role in openWorkspace");
  }
}
