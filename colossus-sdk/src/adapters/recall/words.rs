use tantivy::tokenizer::{
    Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
};

/// English words that say nothing about what a prompt is about, beyond tantivy's own.
const ASKING: &str = "about can could did do does from had has have how i me my our please should so we were what when where which who why would you your";

pub(super) struct Words(TextAnalyzer);

impl Words {
    pub fn new() -> Self {
        let usual = StopWordFilter::new(Language::English).unwrap_or_else(|| StopWordFilter::remove([]));
        let analyzer = TextAnalyzer::builder(SimpleTokenizer::default())
            .filter(RemoveLongFilter::limit(1024))
            .filter(LowerCaser)
            .filter(usual);
        Self(
            analyzer
                .filter(StopWordFilter::remove(ASKING.split(' ').map(Into::into)))
                .filter(Stemmer::new(Language::English))
                .build(),
        )
    }

    /// Stems or, in scripts that put no space between words, pairs of characters.
    pub fn of(&mut self, text: &str) -> Vec<String> {
        let mut words = Vec::new();
        self.0.token_stream(text).process(&mut |token| {
            let letters: Vec<_> = token.text.chars().collect();
            for run in letters.chunk_by(|one, next| is_unspaced(*one) == is_unspaced(*next)) {
                words.extend(
                    run.windows(if is_unspaced(run[0]) { run.len().min(2) } else { run.len() }).map(String::from_iter),
                );
            }
        });
        words
    }
}

/// Thai, Lao, Japanese and Chinese.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}')
}
