// A refused field, in the words and units of the form that it was typed in.

// By the daemon's name for the field. `per` is how many of the daemon's units make one of the form's.
const FIELDS = {
  rows: { input: "rows", words: "Rows" },
  cols: { input: "cols", words: "Columns" },
  exposures_ms: { input: "exposures", words: "Exposures", unit: " ms" },
  repeat: { input: "repeat", words: "The time between repeats", unit: " min", per: 60 },
  bin_nm: { input: "bin_nm", words: "Bins", unit: " nm" },
};

export const refusalOf = (field, rule) =>
  Object.assign(new Error("This value is not allowed."), { fault: { field, rule } });

export const refusedInput = ({ fault }) => FIELDS[fault?.field]?.input;

export function plainWords({ fault, message }) {
  if (!refusedInput({ fault })) return message;
  const { words, unit = "", per = 1 } = FIELDS[fault.field];
  const limit = (fault.limit / per).toLocaleString("en", { maximumSignificantDigits: 5 });
  const least = (fault.limit / per).toLocaleString("en", { maximumSignificantDigits: 2, roundingMode: "ceil" });
  return (
    {
      greater_than: `${words} must be more than ${least}${unit}.`,
      greater_than_equal: `${words} must be at least ${least}${unit}.`,
      less_than_equal: `${words} must be at most ${limit}${unit}.`,
      too_long: `Give at most ${limit} ${words.toLowerCase()}.`,
      int_from_float: `${words} must be a whole number.`,
      list_of_numbers: "Give exposures with spaces and decimal points, as in 7.5 50 200, or auto.",
    }[fault.rule] ?? `${words} must be a number.`
  );
}
