//! Small valid files, to upload instead of one that the project does not have.

use e2e_javascript::quote_string;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAACXBIWXMAAAABAAAAAQBPJcTWAAAAD0lEQVR4nGNowAEYhpYEAILzYAGc7g8kAAAAAElFTkSuQmCC";
const JPEG: &str = "/9j/4AAQSkZJRgABAgAAAQABAAD/2wBDAAgEBAQEBAUFBQUFBQYGBgYGBgYGBgYGBgYHBwcICAgHBwcGBgcHCAgICAkJCQgICAgJCQoKCgwMCwsODg4RERT/xABKAAEAAAAAAAAAAAAAAAAAAAAAAQEAAAAAAAAAAAAAAAAAAAAAEAEAAAAAAAAAAAAAAAAAAAAAEQEAAAAAAAAAAAAAAAAAAAAA/8AAEQgACAAIAwEiAAIRAAMRAP/aAAwDAQACEQMRAD8AAA//2Q==";
const PDF: &str = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
    3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n";

/// The argument to `setInputFiles` for a file of this name.
pub(super) fn render_payload(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let (mime_type, content, encoding) =
        match name.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "png" => ("image/png", PNG, ", 'base64'"),
            "jpg" | "jpeg" => ("image/jpeg", JPEG, ", 'base64'"),
            "svg" => (
                "image/svg+xml",
                r#"<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>"#,
                "",
            ),
            "pdf" => ("application/pdf", PDF, ""),
            "json" => ("application/json", "{}", ""),
            "csv" => ("text/csv", "name\nsample\n", ""),
            "txt" | "md" => ("text/plain", "sample\n", ""),
            _ => ("application/octet-stream", "sample\n", ""),
        };
    format!(
        "{{\n  name: {},\n  mimeType: '{mime_type}',\n  buffer: Buffer.from({}{encoding}),\n}}",
        quote_string(name),
        quote_string(content)
    )
}
