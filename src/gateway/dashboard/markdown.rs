//! A model's Markdown as HTML that can do nothing: no markup of its own, no images, only web links.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

pub fn to_html(markdown: &str) -> String {
    let mut open_links = Vec::new();
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| {
            Some(match event {
                Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
                Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
                Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
                // Loading an image would tell its server what the model put in the address.
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    let is_web_link = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                    open_links.push(is_web_link);
                    is_web_link.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
                }
                Event::End(TagEnd::Link | TagEnd::Image) => open_links.pop()?.then_some(Event::End(TagEnd::Link))?,
                // Alignment is written as an inline style, which the content policy forbids.
                Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                // The page has its own outline.
                Event::Start(Tag::Heading { id, classes, attrs, .. }) => {
                    Event::Start(Tag::Heading { level: HeadingLevel::H3, id, classes, attrs })
                }
                Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H3)),
                other => other,
            })
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    // A block that scrolls has to be reachable by keyboard. Text cannot hold `<`, so these are our own tags.
    html.replace("<pre>", r#"<pre tabindex="0">"#).replace("<table>", r#"<table tabindex="0">"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_harmless_markup_comes_out() {
        assert_eq!(to_html("**a** <b onclick=x>"), "<p><strong>a</strong> &lt;b onclick=x&gt;</p>\n");
        assert_eq!(to_html("<script>x</script>"), "<p>&lt;script&gt;x&lt;/script&gt;</p>\n");
        assert_eq!(to_html("[a](javascript:x) [b](/sign-out)"), "<p>a b</p>\n");
        assert_eq!(to_html("![a](https://example.com/\"x)"), "<p><a href=\"https://example.com/%22x\">a</a></p>\n");
        assert!(!to_html("|a|\n|:-:|\n|b|").contains("style"));
    }
}
