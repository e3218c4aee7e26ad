//! Splits a text into the terms by which it is found.

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, RawTokenizer, RemoveLongFilter, Stemmer, StopWordFilter,
    TextAnalyzer,
};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// English words that say nothing about what a prompt is about, beyond tantivy's own.
const QUESTION_WORDS: &str = "about can could did do does from had has have how i me my our \
    please should so we were what when where which who why would you your";
/// What Korean joins to the end of a noun.
const PARTICLES: &str = "은 는 이 가 을 를 의 에 도 만 와 과 로 \
    으로 에서 에게 에는 부터 까지";
/// Pairs of characters in the endings of most Korean and Japanese sentences.
const ENDINGS: &str = "습니 합니 입니 됩니 니다 니까 세요 하다 한다 있다 \
    です ます しま した して ない すか";

/// Turns texts into search terms, in any script.
pub(crate) struct Words(TextAnalyzer);

/// How a script marks off its words.
#[derive(Clone, Copy, PartialEq)]
enum Script {
    /// Spaces and punctuation, which are part of no word.
    Separator,
    /// Words have spaces between them.
    Spaced,
    /// Words have spaces between them, but particles are joined on.
    Hangul,
    /// Nothing separates words, and one character can be a word.
    Han,
    /// Nothing separates words: kana, Thai, Lao, Khmer and Burmese.
    Unspaced,
}

impl Words {
    pub fn new() -> Self {
        let stop_words =
            StopWordFilter::new(Language::English).unwrap_or_else(|| StopWordFilter::remove([]));
        let question_words = StopWordFilter::remove(QUESTION_WORDS.split(' ').map(Into::into));
        let analyzer = TextAnalyzer::builder(RawTokenizer::default())
            .filter(RemoveLongFilter::limit(1024))
            .filter(AsciiFoldingFilter)
            .filter(stop_words)
            .filter(question_words)
            .filter(Stemmer::new(Language::English));
        Self(analyzer.build())
    }

    /// Returns the terms of a text that is to be found.
    ///
    /// They include each Chinese character, for a query that has one by itself.
    pub fn of_text(&mut self, text: &str) -> Vec<String> {
        let letters = folded(text);
        let mut terms = self.terms(&letters, |_| false);
        let is_han = |letter: &&char| script_of(**letter) == Script::Han;
        terms.extend(letters.iter().filter(is_han).map(char::to_string));
        terms
    }

    /// Returns the terms of a query.
    pub fn of_query(&mut self, text: &str) -> Vec<String> {
        self.terms(&folded(text), |run| run.len() == 1)
    }

    /// Returns stems or, where spaces do not mark off words, pairs of characters.
    ///
    /// `is_word` picks the runs of Chinese characters that are terms as they stand.
    fn terms(&mut self, letters: &[char], is_word: impl Fn(&[char]) -> bool) -> Vec<String> {
        let mut terms = Vec::new();
        for run in letters.chunk_by(|one, next| script_of(*one) == script_of(*next)) {
            match script_of(run[0]) {
                Script::Separator => {}
                Script::Spaced => {
                    let word = String::from_iter(run);
                    self.0
                        .token_stream(&word)
                        .process(&mut |token| terms.push(token.text.clone()));
                }
                Script::Hangul if is_listed(PARTICLES, run) => {}
                Script::Hangul => {
                    // A noun of one syllable is a term by itself, since no pair would match it
                    // with another particle after it.
                    if run.len() == 1 || is_listed(PARTICLES, &run[1..]) {
                        terms.push(run[0].to_string());
                    }
                    terms.extend(pairs(run));
                }
                Script::Han if is_word(run) => terms.push(String::from_iter(run)),
                Script::Han | Script::Unspaced => terms.extend(pairs(run)),
            }
        }
        terms
    }
}

/// Returns a text in lower case, without accents, and with one spelling for composed, decomposed,
/// wide and narrow forms.
fn folded(text: &str) -> Vec<char> {
    text.nfkd()
        .flat_map(char::to_lowercase)
        .filter(|letter| !is_optional_mark(*letter))
        .nfc()
        .collect()
}

/// Whether people leave a mark out when they type: an accent, a vowel point of Hebrew or Arabic, a
/// soft hyphen or a variation selector.
fn is_optional_mark(letter: char) -> bool {
    match letter {
        '\u{ad}' => true,
        '\u{300}'..='\u{36f}' | '\u{591}'..='\u{6ff}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'.. => {
            is_combining_mark(letter)
        }
        _ => false,
    }
}

fn script_of(letter: char) -> Script {
    match letter {
        _ if !letter.is_alphanumeric() && !is_combining_mark(letter) => Script::Separator,
        '\u{1100}'..='\u{11ff}' | '\u{ac00}'..='\u{d7ff}' => Script::Hangul,
        '\u{3005}'..='\u{3007}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}' => Script::Han,
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{31ff}' => Script::Unspaced,
        _ => Script::Spaced,
    }
}

/// Returns each two neighbouring characters, but for endings and particles.
fn pairs(run: &[char]) -> impl Iterator<Item = String> {
    run.windows(2)
        .filter(|pair| !is_listed(ENDINGS, pair) && !is_listed(PARTICLES, pair))
        .map(String::from_iter)
}

/// Whether some letters are one of the words of a list that has spaces between them.
fn is_listed(list: &str, letters: &[char]) -> bool {
    list.split(' ')
        .any(|listed| listed.chars().eq(letters.iter().copied()))
}
