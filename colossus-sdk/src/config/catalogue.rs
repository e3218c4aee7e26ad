//! What is known of hosted models. A provider's own list and the user's settings override it.

use colossus_core::contracts::Prices;

/// One line for each model. Its head says what the columns are, and when they were true.
const TABLE: &str = include_str!("catalogue.txt");

/// What the catalogue says of one model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KnownModel {
    pub window: u32,
    pub max_output: u32,
    /// What its maker charges.
    pub prices: Prices,
    pub reasons: bool,
    /// Whether its reasoning is refused once anything before it has changed.
    pub binds_reasoning: bool,
    /// Whether it refuses a request that makes it call a tool.
    pub refuses_forced_tools: bool,
    /// Whether it refuses a temperature and a `top_p`.
    pub refuses_sampling: bool,
}

/// Looks a model up by the name that its maker, a cloud or a router gives it.
pub(crate) fn look_up(model: &str) -> Option<KnownModel> {
    let name = plain_name(model);
    let mut rows = TABLE.lines().filter_map(|line| line.split_once(' '));
    let (_, columns) = rows.find(|(listed, _)| *listed == name)?;
    parse(columns)
}

/// Removes what providers add to a model's name: a maker, a region, a version and a date. Dots
/// become hyphens, since routers write either.
fn plain_name(model: &str) -> String {
    let model = model.to_lowercase();
    let name = model.rsplit('/').next().unwrap_or_default();
    let after_maker = ["anthropic.", "amazon.", "openai."]
        .iter()
        .find_map(|maker| name.split_once(maker));
    let name = after_maker.map_or(name, |(_, name)| name);
    let name = name.split(['@', ':']).next().unwrap_or_default();
    let name = name.trim_end_matches("-v1").replace('.', "-");
    let is_date = |end: &str| {
        let digits = end.bytes().filter(u8::is_ascii_digit).count();
        end.starts_with("-20") && digits == 8
    };
    for date_length in ["-20250929".len(), "-2025-09-29".len()] {
        if let Some((undated, end)) = name.split_at_checked(name.len().saturating_sub(date_length))
            && is_date(end)
        {
            return undated.into();
        }
    }
    name
}

fn parse(columns: &str) -> Option<KnownModel> {
    let columns: Vec<_> = columns.split_whitespace().collect();
    let [
        window,
        max_output,
        input,
        output,
        cache_read,
        cache_write,
        traits,
    ] = columns[..]
    else {
        return None;
    };
    let prices = Prices::per_million(input.parse().ok()?, output.parse().ok()?)
        .cached_input(cache_read.parse().ok()?)
        .cache_write(cache_write.parse().ok()?);
    Some(KnownModel {
        window: window.parse().ok()?,
        max_output: max_output.parse().ok()?,
        prices,
        reasons: traits.contains("reasons"),
        binds_reasoning: traits.contains("binds"),
        refuses_forced_tools: traits.contains("unforced"),
        refuses_sampling: traits.contains("unsampled"),
    })
}

#[test]
fn every_row_is_found_by_its_own_name() {
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        let (name, columns) = line.split_once(' ').unwrap();
        assert_eq!(look_up(name), Some(parse(columns).unwrap()), "{name}");
    }
}

#[test]
fn a_model_is_found_under_every_providers_name_and_no_other() {
    for name in [
        "claude-haiku-4-5-20251001",
        "claude-haiku-4-5@20251001",
        "anthropic/claude-haiku-4.5",
        "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
    ] {
        assert_eq!(plain_name(name), "claude-haiku-4-5");
    }
    assert_eq!(plain_name("gpt-4.1-2025-04-14"), "gpt-4-1");
    assert_eq!(look_up("gpt-4.1-of-my-own"), None);
    assert_eq!(look_up("模型模型模型"), None);
}
